image:
  # Registry prefix of the images built from deploy/Dockerfile. Each image is PREFIX/TARGET:TAG.
  prefix: benchfleet
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

tokens:
  # A Secret with the keys admin, agent and read. If empty, the tokens are generated once and reused.
  existingSecret: ""

coordinator:
  replicas: 2
  # For example ["--keep-samples", "90d"].
  extraArgs: []
  # A Secret whose key `url` is a Slack-compatible webhook for the nightly reports.
  webhookSecret: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []

service:
  type: ClusterIP
  port: 7400

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

monitoring:
  # serviceMonitor and rules require the Prometheus operator.
  serviceMonitor: false
  rules: false
  labels: {}

postgres:
  # A Secret whose key `url` is the URL of an external server. Its optional key `ca.crt` is mounted at
  # /etc/postgres/ca.crt, for the URL's sslrootcert. If empty, the chart deploys a single-instance server.
  existingSecret: ""
  # The data directory is compatible only with this major version.
  image: postgres:17-bookworm
  storage: 20Gi
  storageClass: ""
  resources:
    requests: { cpu: 100m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

# Defaults for every agent pool. An entry of `pools` can override them.
agent:
  # dedicated: the pod requests `gpus` GPUs, on nodes with the `dedicatedLabel`.
  # shared: the pod is privileged, runs on all of the vendor's nodes, and uses GPUs not allocated to any pod.
  mode: dedicated
  gpus: 1
  dedicatedLabel: benchfleet/dedicated
  allowCommands: false
  # Lets selectors use the node's labels, which requires RBAC permission to get nodes.
  nodeLabels: true
  # A host path, so that the spool persists when the pod is deleted.
  dataPath: /var/lib/benchfleet
  kubeletPath: /var/lib/kubelet
  runtimeClassName: ""
  priorityClassName: ""
  extraArgs: []
  env: {}
  resources:
    requests: { cpu: 100m, memory: 256Mi }

# One DaemonSet per pool. Add pools for nodes with other GPU counts, with selectors that do not overlap.
pools:
  amd:
    enabled: true
    target: agent-rocm
    resource: amd.com/gpu
    nodeSelector: { feature.node.kubernetes.io/amd-gpu: "true" }
  nvidia:
    enabled: true
    target: agent-cuda
    resource: nvidia.com/gpu
    nodeSelector: { nvidia.com/gpu.present: "true" }
  # Runs kernels on the CPU, for evaluation without a GPU.
  opencl:
    enabled: false
    target: agent-opencl

# Workload files and their sources, by path. Every top-level .toml file is published.
workloads: {}
#  flops.toml: |
#    name = "flops"
#    kind = "probe"
#    probe = "flops"

schedules: {}
#  nightly:
#    cron: "0 2 * * *"
#    timeZone: Europe/Amsterdam
#    workloads: [flops]
#    deadline: 5h
#    selector: { topology.kubernetes.io/zone: a }
