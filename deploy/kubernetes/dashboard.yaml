# One replica reports the whole cluster. Scraping two would double every sum.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: everypage-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: dashboard }
  template:
    metadata:
      labels: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: dashboard }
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
        - name: dashboard
          image: everypage
          command: [everypage, dashboard, --host, 0.0.0.0, --port, "8377"]
          envFrom:
            - configMapRef: { name: everypage }
            - secretRef: { name: everypage }
          env:
            - name: EVERYPAGE_DASHBOARD_PASSWORD
              valueFrom:
                secretKeyRef: { name: everypage-logins, key: EVERYPAGE_DASHBOARD_PASSWORD }
          ports:
            - { name: http, containerPort: 8377 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 60
          # Not /healthz, which fails while the database is down: /metrics must still report that.
          readinessProbe:
            tcpSocket: { port: http }
          livenessProbe:
            tcpSocket: { port: http }
            periodSeconds: 30
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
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
  name: everypage-dashboard
spec:
  selector: { app.kubernetes.io/name: everypage, app.kubernetes.io/component: dashboard }
  ports:
    - { name: http, port: 8377, targetPort: http }
