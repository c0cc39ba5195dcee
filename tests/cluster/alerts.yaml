# Unit tests of the alert rules, run by `promtool test rules`.
rule_files: [../../deploy/helm/benchfleet/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'benchfleet_runs{state="running"}', values: 0x60 }
      - { series: 'benchfleet_schedule_missed{schedule="late"}', values: 1x60 }
      - { series: 'benchfleet_schedule_missed{schedule="healthy"}', values: 0x60 }
      - { series: 'benchfleet_agent_seen_timestamp_seconds{node="silent"}', values: 0x60 }
      - { series: 'benchfleet_agent_seen_timestamp_seconds{node="healthy"}', values: 0+60x60 }
      - { series: 'benchfleet_spool_bytes{node="stuck"}', values: 100+100x60 }
      - { series: 'benchfleet_spool_bytes{node="healthy"}', values: 0x55 900x5 }
    promql_expr_test:
      - expr: count by (alertname, schedule, node) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="BenchfleetNightlyMissed", schedule="late"}', value: 1 }
          - { labels: '{alertname="BenchfleetAgentSilent", node="silent"}', value: 1 }
          - { labels: '{alertname="BenchfleetSpoolGrowing", node="stuck"}', value: 1 }
