image:
  # Built from deploy/Dockerfile, and pushed to a registry of yours. Required.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. They must be in the sandboxes' namespace too.
  pullSecrets: []

# The name of a Secret that you made. Each of its keys becomes a variable of the server and the workers. It needs
# DATABASE_URL and CHITAL_SECRET_KEY, and is the place for the models' keys. Required.
secretName: ""

# chital.yaml. Write `$NAME` for a key of the Secret, and never a secret itself.
config:
  cluster:
    database: $DATABASE_URL
    secret_key: $CHITAL_SECRET_KEY
    # redis: $REDIS_URL
    # s3: {url: s3://bucket/prefix}
  server:
    # The pods' grace period follows from it.
    drain_seconds: 120
  sandbox:
    backend: kubernetes
    # The chart fills in `image`, `image_pull_policy`, `image_pull_secrets` and `namespace`, unless they are given.
    kubernetes: {}

sandboxes:
  # By default the release's name and `-sandboxes`. It must hold nothing else: whoever may create pods in a namespace can
  # read its Secrets.
  namespace: ""
  createNamespace: true
  # The `hard` limits of a ResourceQuota, such as {pods: 500}. A sandbox waits for room for up to `start_seconds`.
  quota: {}

serviceAccount:
  # Such as the one that gives a cloud role for S3.
  annotations: {}

server:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Its home is only a cache.
  cacheSize: 10Gi
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 70
    # Further entries of the autoscaler's `metrics`.
    metrics: []
  # Further entries of the container's `env`, `volumeMounts` and the pod's `volumes`.
  env: []
  volumeMounts: []
  volumes: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  # It holds the working folder of each thread that the worker has run.
  cacheSize: 100Gi
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 20
    cpuPercent: 70
    # Agents mostly wait, so `chital_runs_running` says more than CPU does. It needs an adapter for custom metrics:
    # - type: Pods
    #   pods: {metric: {name: chital_runs_running}, target: {type: AverageValue, averageValue: "70"}}
    metrics: []
  env: []
  volumeMounts: []
  volumes: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # NetworkPolicy peers that may read a worker's /metrics, which needs no key. Otherwise only servers reach a worker.
  metricsFrom: []

service:
  type: ClusterIP
  port: 80

ingress:
  # With a host there is an Ingress, and `server.public_url` follows from it.
  host: ""
  className: ""
  tlsSecretName: ""
  # The Ingress also takes every name under this domain, and `server.preview_url` follows from it.
  previewDomain: ""
  # A wildcard certificate for those names, if `tlsSecretName` does not cover them.
  previewTlsSecretName: ""
  annotations: {}
