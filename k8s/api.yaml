apiVersion: apps/v1
kind: Deployment
metadata:
  name: partpose-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: partpose, role: api}
  template:
    metadata:
      labels: {app: partpose, role: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: partpose
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          env:
            - name: PARTPOSE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: partpose, key: database-url}
            - name: PARTPOSE_BROKER_URL
              valueFrom:
                secretKeyRef: {name: partpose, key: broker-url}
            - name: PARTPOSE_ADMIN_KEYS
              valueFrom:
                secretKeyRef: {name: partpose, key: admin-keys}
            - name: PARTPOSE_CELL_KEYS
              valueFrom:
                secretKeyRef: {name: partpose, key: cell-keys, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz: while workers or Postgres are away, callers must still reach a pod, to get a 202 or a 503.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: partpose
spec:
  selector: {app: partpose, role: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: partpose-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: partpose, role: api}
