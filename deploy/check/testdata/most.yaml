# Every value. Each secret that is given here has the word "hush" in it.
clusterName: "007"
redis:
  url: rediss://hush-user@redis:6379
  password: hush p@ss/1#$(HOME)
  tls:
    ca: |
      hush: Redis's CA
      ---
      on several lines
    cert: hush, the certificate for Redis
    key: hush, the key for Redis
link:
  tls:
    ca: {existingSecret: mine, key: ca.crt}
    cert: {existingSecret: mine, key: tls.crt}
    key: {existingSecret: mine, key: tls.key}
env:
  SHARDKEEL_LOG_LEVEL: warn
  SHARDKEEL_LINK_TLS_NAME: shop.internal
secretEnv:
  OTEL_EXPORTER_OTLP_HEADERS: authorization=hush
imagePullSecrets: [pull]
gateway:
  image: shardkeel-gateway:0.1.0
  apiKeys: |
    me:hush-0123456789abcdef:write+admin
    you:hush-fedcba9876543210:read
  tls: {cert: hush for HTTPS, key: hush and its key}
  service: {type: LoadBalancer, port: 443, annotations: {idle: "600"}}
  replicas: null
  preStopSeconds: 20
  drainSeconds: 45
  maxDisrupted: 25%
  spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  spreadStrictly: true
  env: {SHARDKEEL_MAX_STREAMS: 1000000, SHARDKEEL_PPROF: true}
workerDefaults:
  image: shardkeel-worker:0.1.0
  spreadStrictly: true
  env: {SHARDKEEL_MAX_ACTIVE_BYTES: 17179869184, SHARDKEEL_REBALANCE_RATE: "0.25"}
workers:
  stock:
    replicas: 0
    env:
      SHARDKEEL_POSTGRES_TYPES: counter
      SHARDKEEL_REMOTE_ENDPOINTS: http://127.0.0.1:9000
    secretEnv:
      SHARDKEEL_POSTGRES_URL: {existingSecret: mine, key: postgres-url}
      SHARDKEEL_REMOTE_SECRET: hush-0123456789abcdef
    initContainers:
      - {name: handlers, image: "handlers:1", restartPolicy: Always}
  shop:
    image: shop:1.4.0
    imagePullPolicy: Always
    command: [/shop]
    args: [--greeting, "yes"]
    replicas: null
    drainSeconds: 120
    startupSeconds: 300
    maxSurge: 100%
    spreadStrictly: false
    env: {SHARDKEEL_LOG_LEVEL: debug, SHARDKEEL_REBALANCE_RATE: null, OTEL_EXPORTER_OTLP_HEADERS: ""}
    resources:
      limits: {cpu: 1.5, memory: 4294967296}
    podSecurityContext: {runAsUser: 1000660000}
    securityContext: {readOnlyRootFilesystem: false}
    podLabels: {team: "1"}
    podAnnotations: {note: "two\nlines\n"}
    nodeSelector: {fast: "true"}
    tolerations: [{key: dedicated, operator: Exists}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
    priorityClassName: high
    serviceAccountName: shop
    volumes: [{name: tmp, emptyDir: {}}]
    volumeMounts: [{name: tmp, mountPath: /tmp}]
