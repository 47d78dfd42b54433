# Workers need no Service: each publishes its pod's address in Redis.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardkeel-worker
spec:
  replicas: 3
  strategy:
    # A new pod is ready before an old one stops.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: shardkeel-worker}
  template:
    metadata:
      labels: {app: shardkeel-worker}
    spec:
      # A service's variables would begin with SHARDKEEL_, as settings do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Longer than SHARDKEEL_DRAIN_TIMEOUT, so that no hand-off is cut short.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: shardkeel-worker:0.1.0
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: shardkeel, key: redis-password}
            - name: SHARDKEEL_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@shardkeel-redis:6379
            - name: SHARDKEEL_ADMIN_ADDR
              value: ":8081"
            - name: SHARDKEEL_LINK_ADDR
              value: ":7070"
            # The route to Redis could lead through a sidecar or a second interface.
            - name: SHARDKEEL_ADVERTISE_ADDR
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: link, containerPort: 7070}
            - {name: admin, containerPort: 8081}
          # Health does not depend on Redis, so an outage there restarts no pod.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardkeel-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shardkeel-worker}
