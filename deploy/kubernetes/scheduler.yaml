apiVersion: apps/v1
kind: Deployment
metadata:
  name: everypage-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: scheduler }
  template:
    metadata:
      labels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: scheduler }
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
        - name: scheduler
          image: everypage
          command: [everypage, scheduler]
          envFrom:
            - configMapRef: { name: everypage }
            - secretRef: { name: everypage }
          startupProbe:
            exec: { command: [everypage, health, --role, scheduler] }
            periodSeconds: 10
            timeoutSeconds: 20
            failureThreshold: 30
          # It also fails while Redis is down, which the process outlives, so it waits 5 minutes.
          livenessProbe:
            exec: { command: [everypage, health, --role, scheduler] }
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
