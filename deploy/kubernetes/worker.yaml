# A worker uses one core at most: scale by replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: everypage-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: worker }
    spec:
      # Above the 10 s that a worker gives its requests to finish.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: everypage
          command: [everypage, worker, --threads, "32"]
          envFrom:
            - configMapRef: { name: everypage }
            - secretRef: { name: everypage }
          startupProbe:
            exec: { command: [everypage, health, --role, worker] }
            periodSeconds: 10
            timeoutSeconds: 20
            failureThreshold: 30
          # It also fails while Redis is down, which the process outlives, so it waits 5 minutes.
          livenessProbe:
            exec: { command: [everypage, health, --role, worker] }
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
