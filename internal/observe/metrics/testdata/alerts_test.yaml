# Every trouble begins after the first hour. No alert may fire before, and each must fire once after.
rule_files: [../../../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="pvegate"}', values: 1x60 0x120}
      - {series: 'pvegate_store_up{job="pvegate"}', values: 1x60 0x120}
      - {series: 'pvegate_upstream_up{job="pvegate",upstream="https://pve1:8006"}', values: 1x60 0x120}
      - {series: 'pvegate_findings{job="pvegate",instance="a",kind="id-taken"}', values: 0x60 1x120}
      - {series: 'pvegate_findings{job="pvegate",instance="b",kind="id-taken"}', values: 0x60 1x120}
      - {series: 'pvegate_longest_wait_seconds{job="pvegate"}', values: 600x60 2000x120}
      - {series: 'pvegate_jobs{job="pvegate",state="queued"}', values: 40x60 75x120}
      - {series: 'pvegate_jobs{job="pvegate",state="running"}', values: 10x181}
      - {series: 'pvegate_jobs_limit{job="pvegate"}', values: 100x181}
      - {series: 'pvegate_jobs_finished_total{job="pvegate",outcome="done"}', values: 0+1x181}
      - {series: 'pvegate_jobs_finished_total{job="pvegate",outcome="proxmox"}', values: 0x145 1x35}
      - {series: 'pvegate_draining{job="pvegate"}', values: 1x30 0x29 1x120}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 59m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 150m
        exp_samples:
          - {labels: '{alertname="PvegateDown"}', value: 1}
          - {labels: '{alertname="PvegateStoreDown"}', value: 1}
          - {labels: '{alertname="PvegateUpstreamDown"}', value: 1}
          - {labels: '{alertname="PvegateFinding"}', value: 1}
          - {labels: '{alertname="PvegateLongWait"}', value: 1}
          - {labels: '{alertname="PvegateQueueNearlyFull"}', value: 1}
          - {labels: '{alertname="PvegateJobsFailing"}', value: 1}
          - {labels: '{alertname="PvegateLeftDraining"}', value: 1}
