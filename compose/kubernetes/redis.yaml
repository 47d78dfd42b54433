# One Redis with no replica: calls wait while it restarts. To use your own,
# leave this file out and change SHARDKEEL_REDIS_URL in the other two.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shardkeel-redis
spec:
  serviceName: shardkeel-redis
  replicas: 1
  selector:
    matchLabels: {app: shardkeel-redis}
  template:
    metadata:
      labels: {app: shardkeel-redis}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7
          # Whoever can read this Redis can join the cluster, so it has a password.
          args: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --requirepass, "$(REDISCLI_AUTH)"]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: shardkeel, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          # Only a connection, so that a long load of the data is not cut short.
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 10
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: shardkeel-redis
spec:
  selector: {app: shardkeel-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
