# docs/kubernetes.md explains these values. The required ones are redis.url,
# gateway.image, one group under workers with an image, and gateway.apiKeys or
# another way to authenticate.
#
# A "secret" below is its text, which the chart puts in a Secret, or names a key
# of a Secret that you have made:
#
#     url: redis://:PASSWORD@redis:6379
#     url: {existingSecret: redis, key: url}

# The prefix of every Redis key. Releases with the same name and Redis are one cluster.
clusterName: shardkeel

redis:
  # url: a secret
  # password: a secret, in place of one in the URL. It needs no percent-encoding.
  # For a rediss URL, the secrets ca, and cert with key, in PEM.
  tls: {}

link:
  # The secrets ca, cert and key, in PEM. Without them the link's mutual TLS has
  # certificates that are derived from the cluster's secret in Redis.
  tls: {}

# Variables of every gateway and worker, such as SHARDKEEL_LOG_LEVEL: debug.
env: {}
# The same, for those whose values are secrets.
secretEnv: {}

# The names of the Secrets with which images are pulled.
imagePullSecrets: []

# The gateway and the workers also take env, secretEnv, command, args, imagePullPolicy,
# podLabels, podAnnotations, nodeSelector, tolerations, affinity, priorityClassName,
# serviceAccountName, initContainers, volumes and volumeMounts.
gateway:
  # image: the whole name, with a tag or a digest
  # apiKeys: a secret, with a name:secret:scope+scope on each line
  # The secrets cert and key, in PEM, with which both ports serve HTTPS only.
  tls: {}
  # The public API only. Reach the admin port with kubectl port-forward.
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
  # With null, an autoscaler sets it.
  replicas: 2
  # How long a stopping gateway serves on, while nodes and balancers take it out of the Service.
  preStopSeconds: 5
  # Its SHARDKEEL_DRAIN_TIMEOUT. This outlasts a call that takes all of the default SHARDKEEL_CALL_TIMEOUT.
  drainSeconds: 12
  # How long it may take to answer its first probe. Waiting for Redis does not count.
  startupSeconds: 60
  # How many new pods an update starts at once.
  maxSurge: 1
  # How many pods may be evicted at once.
  maxDisrupted: 1
  # The node labels to spread over. A node that lacks one of them is left out of the spreading.
  spreadOver: [kubernetes.io/hostname]
  # With true, a pod waits rather than make the spread uneven.
  spreadStrictly: false
  resources:
    requests: {cpu: 250m, memory: 128Mi}
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

# The groups of workers, each a Deployment:
#
#     workers:
#       shop: {image: "shop:1.4.0"}
#       reports: {image: "reports:2.0.1", replicas: 2}
workers: {}

# What a group has unless it says otherwise. A group's value replaces the one here as
# a whole, except that env and secretEnv are merged by name.
workerDefaults:
  replicas: 3
  drainSeconds: 8
  startupSeconds: 60
  maxSurge: 1
  maxDisrupted: 1
  spreadOver: [kubernetes.io/hostname]
  spreadStrictly: false
  # A worker that is given a memory limit sizes its budgets from it.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
