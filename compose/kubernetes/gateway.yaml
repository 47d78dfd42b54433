# Needs the Secret "shardkeel", with api-keys and redis-password: see docs/containers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardkeel-gateway
spec:
  replicas: 2
  strategy:
    # A new pod is ready before an old one stops.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: shardkeel-gateway}
  template:
    metadata:
      labels: {app: shardkeel-gateway}
    spec:
      # A service's variables would begin with SHARDKEEL_, as settings do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Longer than the preStop sleep and SHARDKEEL_DRAIN_TIMEOUT together.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: shardkeel-gateway:0.1.0
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: shardkeel, key: redis-password}
            - name: SHARDKEEL_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@shardkeel-redis:6379
            - name: SHARDKEEL_ADMIN_ADDR
              value: ":8081"
            - name: SHARDKEEL_HTTP_ADDR
              value: ":8080"
            - name: SHARDKEEL_API_KEYS
              valueFrom:
                secretKeyRef: {name: shardkeel, key: api-keys}
          ports:
            - {name: http, containerPort: 8080}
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
          # Serves on until every node has taken the pod out of the service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardkeel-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shardkeel-gateway}
---
# The public API only. Reach the admin port with kubectl port-forward.
apiVersion: v1
kind: Service
metadata:
  name: shardkeel-gateway
spec:
  selector: {app: shardkeel-gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
