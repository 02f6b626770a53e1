apiVersion: apps/v1
kind: Deployment
metadata:
  name: everypage-writer
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: writer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: writer }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: writer
          image: everypage
          command: [everypage, writer]
          envFrom:
            - configMapRef: { name: everypage }
            - secretRef: { name: everypage }
          startupProbe:
            exec: { command: [everypage, health, --role, writer] }
            periodSeconds: 10
            timeoutSeconds: 20
            failureThreshold: 30
          # It also fails while Redis is down, which the process outlives, so it waits 5 minutes.
          livenessProbe:
            exec: { command: [everypage, health, --role, writer] }
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
