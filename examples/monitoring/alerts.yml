# Prometheus alert rules for `polder run`. The thresholds are starting points. They expect:
#
#   scrape_configs:
#     - job_name: polder
#       static_configs: [{ targets: ["127.0.0.1:8441"] }]
#
# Test a change with `promtool test rules alerts_test.yml`.
groups:
  - name: polder
    rules:
      - alert: PolderDown
        expr: up{job="polder"} == 0 or absent(up{job="polder"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "polder does not answer"
          description: "Holds lapse and nothing is rented. See `systemctl status polder`."

      # Raise it if `interval` is more than a few minutes.
      - alert: PolderStalled
        expr: time() - polder_last_cycle_timestamp_seconds > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "polder's loop has stalled"
          description: "A tool may hang. See `journalctl -u polder`."

      - alert: PolderStaleData
        expr: polder_stale == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "polder's view of the farm is old or incomplete"
          description: "Nothing is removed meanwhile. `polder status` says what is missing."

      # A failed action is tried again after a wait, so not every cycle has the fault.
      - alert: PolderFaults
        expr: avg_over_time((polder_faults > bool 0)[30m:1m]) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "polder keeps meeting faults"
          description: "See `journalctl -u polder`, and run `polder check`."

      - alert: PolderPaused
        expr: polder_paused == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "polder has been paused for hours"
          description: "If that is no longer meant, run `polder resume`."

      # Keep it above holds.max_idle_cores.
      - alert: PolderManyCoresHeld
        expr: |
          sum without (state) (polder_cores{state="held"})
            / sum without (state) (polder_cores{state!="rented"}) > 0.15
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the cores are held idle"
          description: "`polder status` lists the holds, and holds.max_idle_cores limits them."

      - alert: PolderWideJobsWaiting
        expr: polder_longest_wait_seconds{width!="1"} > 12 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A job of {{ $labels.width }} cores has waited for over 12 hours"
          description: "`polder why JOB` says what keeps it waiting."

      - alert: PolderMachinesSetAside
        expr: polder_machines{state="set_aside"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Machines do not wake ({{ $value }} set aside)"
          description: "`polder status` names them. Check their power and network."

      # A short lack of capacity is usual.
      - alert: PolderCloudSetbacks
        expr: avg_over_time((polder_cloud_setbacks > bool 0)[1h:1m]) > 0.5
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Renting keeps failing for some shapes or templates"
          description: "`polder status` gives each cause."

      # An hour's budget is a rate limit, which a busy farm is meant to reach.
      - alert: PolderBudgetNearlySpent
        expr: polder_budget_spent_usd{period!="hour"} / (polder_budget_limit_usd > 0) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of this {{ $labels.period }}'s budget is spent"
          description: "Renting stops at the limit, which is cloud.budget."

      - alert: PolderDrainIsLate
        expr: polder_drain_nodes{state="late"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Jobs still run on {{ $value }} drained nodes"
          description: "`polder status` names the jobs and their owners."

      - alert: PolderRollHasStopped
        expr: polder_roll_stopped == 1
        labels: { severity: warning }
        annotations:
          summary: "The roll has stopped for its failures"
          description: "`polder status` names the nodes, and `polder roll resume` goes on."
