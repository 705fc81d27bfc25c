apiVersion: apps/v1
kind: Deployment
metadata:
  name: partpose-recognition
spec:
  selector:
    matchLabels: {app: partpose, role: recognition}
  template:
    metadata:
      labels: {app: partpose, role: recognition}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 130 # longer than a job's time limit
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recognition
          image: partpose
          args: [worker, --queue, recognition, --threads, "2"]
          env:
            - name: PARTPOSE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: partpose, key: database-url}
            - name: PARTPOSE_BROKER_URL
              valueFrom:
                secretKeyRef: {name: partpose, key: broker-url}
          startupProbe:
            exec:
              command: [test, -f, /tmp/partpose-recognition.ready]
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # a warm worker touches this file every second
            exec:
              command: [sh, -c, "find /tmp/partpose-recognition.ready -mmin -5 | grep -q ."]
            periodSeconds: 30
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: partpose-recognition
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: partpose-recognition}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 40} # low, since a robot waits while its job is queued
