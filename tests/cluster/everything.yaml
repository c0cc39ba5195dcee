# Enables every feature that the chart disables by default, so that all templates are rendered.
image: { pullSecrets: [registry] }
tokens: { existingSecret: tokens }
postgres: { existingSecret: database }
coordinator: { webhookSecret: slack }
ingress: { enabled: true, host: benchfleet.example, className: nginx, tlsSecret: tls }
monitoring: { serviceMonitor: true, rules: true, labels: { release: prometheus } }
agent: { allowCommands: true }
pools:
  amd: { gpus: 8, nodeLabels: false, allowCommands: false }
  nvidia: { mode: shared, runtimeClassName: nvidia, env: { CUDA_CACHE_DISABLE: "1" } }
workloads: { a.toml: "name = 'a'", include/b.h: "" }
schedules:
  nightly: { cron: "0 2 * * *", workloads: [a], track: next, budget: 1000000, selector: { rack: "7" } }
