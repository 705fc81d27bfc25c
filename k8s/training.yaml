apiVersion: apps/v1
kind: Deployment
metadata:
  name: partpose-training
spec:
  replicas: 1
  selector:
    matchLabels: {app: partpose, role: training}
  template:
    metadata:
      labels: {app: partpose, role: training}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120 # training that is cut off starts again elsewhere
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: training
          image: partpose
          args: [worker, --queue, training, --queue, drawing, --threads, "2"]
          env:
            - name: PARTPOSE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: partpose, key: database-url}
            - name: PARTPOSE_BROKER_URL
              valueFrom:
                secretKeyRef: {name: partpose, key: broker-url}
          startupProbe:
            exec:
              command: [test, -f, /tmp/partpose-training.ready]
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # a warm worker touches this file every second
            exec:
              command: [sh, -c, "find /tmp/partpose-training.ready -mmin -20 | grep -q ."]
            periodSeconds: 30
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 8Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 4Gi}
