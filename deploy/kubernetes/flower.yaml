apiVersion: apps/v1
kind: Deployment
metadata:
  name: everypage-flower
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: flower }
  template:
    metadata:
      labels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: flower }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # Kubernetes would set variables after Services' names, and Flower reads FLOWER_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: flower
          image: everypage
          command: [celery, -A, everypage_tasks, flower, --address=0.0.0.0, --port=5555]
          envFrom:
            - configMapRef: { name: everypage }
            - secretRef: { name: everypage }
          env:
            - name: FLOWER_BASIC_AUTH
              valueFrom:
                secretKeyRef: { name: everypage-logins, key: FLOWER_BASIC_AUTH }
          ports:
            - { name: http, containerPort: 5555 }
          readinessProbe:
            httpGet: { path: /healthcheck, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthcheck, port: http }
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: everypage-flower
spec:
  selector: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: flower }
  ports:
    - { name: http, port: 5555, targetPort: http }
