# Every object is named after the release, so two Proxmox clusters can have two releases in one namespace.

image:
  # Where you have pushed pvegate's image. A published chart comes with this set.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# pvegate's config file: docs/reference.md lists the keys. It needs upstream, and a way to verify that.
# Secrets do not belong here, as this becomes a ConfigMap. A change restarts the pods.
settings: {}
#  upstream: [pve1.example.com, pve2.example.com]
#  upstream-ca: pve-root-ca.pem
#  tls-name: [pvegate.example.com]

# Files to put beside the config file, by name, such as pve-root-ca.pem.
files: {}

# More variables for pvegate, as in a container's envFrom. Use a Secret here for PVEGATE_NOTIFY.
envFrom: []

# Where the jobs, IDs and CA are kept. Changing it later starts from nothing, unless you restore a backup.
#   volume          one replica, with a volume of its own
#   redis           any number of replicas, and a Redis that this chart runs
#   external-redis  any number of replicas, and a Redis of yours
store: volume
# The default is 1 on a volume, and 2 on Redis.
replicas: null

# The name of a Secret that you have made. Its keys are:
#   secret-key      from `openssl rand -hex 32`
#   redis-password  for the store redis, from `openssl rand -hex 16`
#   redis-url       for the store external-redis
# The store volume can do without. pvegate then makes a key, and keeps it on the volume.
existingSecret: ""

# The volume of pvegate or of its Redis. Uninstalling leaves it in place.
volume:
  size: 1Gi
  storageClass: ""

redis:
  image: redis:8-alpine

service:
  type: ClusterIP
  annotations: {}

# This needs the Prometheus operator. Give it the labels by which your Prometheus selects its monitors.
serviceMonitor:
  enabled: false
  labels: {}

# With several replicas, this lets a node's drain take only one at a time.
disruptionBudget: true

# A lone replica finishes its work before it stops. Keep this a minute above the setting stop-wait.
terminationGracePeriodSeconds: 360

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

nodeSelector: {}
tolerations: []
