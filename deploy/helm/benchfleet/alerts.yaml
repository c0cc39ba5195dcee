# Prometheus rules. Every coordinator reports the same fleet, hence `max by`.
groups:
  - name: benchfleet
    rules:
      - alert: BenchfleetNightlyMissed
        expr: max by (schedule) (benchfleet_schedule_missed) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The schedule {{ $labels.schedule }} is overdue, was skipped or has failed; see `benchfleet schedule list`."
      # A node without a heartbeat for a day (86400 s) is treated as removed from the fleet.
      - alert: BenchfleetAgentSilent
        expr: (time() - max by (node) (benchfleet_agent_seen_timestamp_seconds)) > 600 < 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The agent on {{ $labels.node }} has sent no heartbeat for over 10 minutes."
      - alert: BenchfleetSpoolGrowing
        expr: max by (node) (delta(benchfleet_spool_bytes[30m]) > 0 and min_over_time(benchfleet_spool_bytes[30m]) > 0)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Unsent measurements are accumulating in the spool on {{ $labels.node }}; see its agent's log."
      # Without a coordinator, the metrics of the rules above are absent and those rules cannot fire.
      - alert: BenchfleetDown
        expr: absent(benchfleet_runs)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "No coordinator is exporting metrics, so no schedule fires."
