# Beat has no heartbeat to probe. The scheduler runs the same checks, so it is a second line.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: everypage-beat
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: beat }
  template:
    metadata:
      labels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: beat }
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
        - name: beat
          image: everypage
          command: [celery, -A, everypage_tasks, beat]
          envFrom:
            - configMapRef: { name: everypage }
            - secretRef: { name: everypage }
          resources:
            requests: { cpu: 10m, memory: 128Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
