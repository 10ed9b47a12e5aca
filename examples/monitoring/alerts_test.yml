# Run `promtool test rules alerts_test.yml`. Each alert is first silent, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a loop that stops answering
    interval: 1m
    input_series:
      - series: up{job="polder"}
        values: 1x9 0x20
    alert_rule_test:
      - { alertname: PolderDown, eval_time: 12m, exp_alerts: [] }
      - alertname: PolderDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, job: polder }
            exp_annotations:
              summary: "polder does not answer"
              description: "Holds lapse and nothing is rented. See `systemctl status polder`."

  - name: a loop that is not scraped at all
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x20
    alert_rule_test:
      - { alertname: PolderDown, eval_time: 2m, exp_alerts: [] }
      - alertname: PolderDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: polder }
            exp_annotations:
              summary: "polder does not answer"
              description: "Holds lapse and nothing is rented. See `systemctl status polder`."

  - name: a loop whose cycles end after 20 minutes
    interval: 1m
    input_series:
      - series: polder_last_cycle_timestamp_seconds
        values: 0+60x20 1200x30
    alert_rule_test:
      - { alertname: PolderStalled, eval_time: 30m, exp_alerts: [] }
      - alertname: PolderStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "polder's loop has stalled"
              description: "A tool may hang. See `journalctl -u polder`."

  - name: stale data, briefly and then for good
    interval: 1m
    input_series:
      - series: polder_stale
        values: 1x9 0x9 1x30
    alert_rule_test:
      - { alertname: PolderStaleData, eval_time: 25m, exp_alerts: [] }
      - alertname: PolderStaleData
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "polder's view of the farm is old or incomplete"
              description: "Nothing is removed meanwhile. `polder status` says what is missing."

  - name: one fault, and later one in every other cycle
    interval: 1m
    input_series:
      - series: polder_faults
        values: 0x9 1 0x28 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0
    alert_rule_test:
      - { alertname: PolderFaults, eval_time: 39m, exp_alerts: [] }
      - alertname: PolderFaults
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "polder keeps meeting faults"
              description: "See `journalctl -u polder`, and run `polder check`."

  - name: a long pause
    interval: 1m
    input_series:
      - series: polder_paused
        values: 1x300
    alert_rule_test:
      - { alertname: PolderPaused, eval_time: 3h, exp_alerts: [] }
      - alertname: PolderPaused
        eval_time: 5h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "polder has been paused for hours"
              description: "If that is no longer meant, run `polder resume`."

  - name: held cores are a share of the farm's own
    interval: 1m
    input_series:
      - series: polder_cores{state="held"}
        values: 10x99 20x100
      - series: polder_cores{state="busy"}
        values: 80x200
      - series: polder_cores{state="rented"}
        values: 900x200
    alert_rule_test:
      - { alertname: PolderManyCoresHeld, eval_time: 90m, exp_alerts: [] }
      - alertname: PolderManyCoresHeld
        eval_time: 3h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "20% of the cores are held idle"
              description: "`polder status` lists the holds, and holds.max_idle_cores limits them."

  - name: a wide job waits, and so does a narrow one
    interval: 1m
    input_series:
      - series: polder_longest_wait_seconds{width="1"}
        values: 90000+60x120
      - series: polder_longest_wait_seconds{width="8-15"}
        values: 39600+60x120
    alert_rule_test:
      - { alertname: PolderWideJobsWaiting, eval_time: 1h, exp_alerts: [] }
      - alertname: PolderWideJobsWaiting
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, width: 8-15 }
            exp_annotations:
              summary: "A job of 8-15 cores has waited for over 12 hours"
              description: "`polder why JOB` says what keeps it waiting."

  - name: machines that sleep, and machines that do not wake
    interval: 1m
    input_series:
      - series: polder_machines{state="asleep"}
        values: 9x60
      - series: polder_machines{state="set_aside"}
        values: 0x29 2x30
    alert_rule_test:
      - { alertname: PolderMachinesSetAside, eval_time: 29m, exp_alerts: [] }
      - alertname: PolderMachinesSetAside
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, state: set_aside }
            exp_annotations:
              summary: "Machines do not wake (2 set aside)"
              description: "`polder status` names them. Check their power and network."

  - name: a short setback, and a lasting one
    interval: 1m
    input_series:
      - series: polder_cloud_setbacks
        values: 0x59 1x9 0x59 1x90
    alert_rule_test:
      - { alertname: PolderCloudSetbacks, eval_time: 2h, exp_alerts: [] }
      - alertname: PolderCloudSetbacks
        eval_time: 210m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Renting keeps failing for some shapes or templates"
              description: "`polder status` gives each cause."

  - name: the day's budget runs out, and so does each hour's
    interval: 1m
    input_series:
      - series: polder_budget_limit_usd{period="hour"}
        values: 10x40
      - series: polder_budget_spent_usd{period="hour"}
        values: 10x40
      - series: polder_budget_limit_usd{period="day"}
        values: 300x40
      - series: polder_budget_spent_usd{period="day"}
        values: 150x19 285x20
    alert_rule_test:
      - { alertname: PolderBudgetNearlySpent, eval_time: 15m, exp_alerts: [] }
      - alertname: PolderBudgetNearlySpent
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, period: day }
            exp_annotations:
              summary: "95% of this day's budget is spent"
              description: "Renting stops at the limit, which is cloud.budget."
