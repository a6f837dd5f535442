# Prometheus alert rules for pvegate. They expect a scrape job named "pvegate".
# For several Proxmox clusters, give each a job of its own, and name them all in PvegateDown.
# Replicas all report the shared queue, so its gauges are taken with max.
groups:
  - name: pvegate
    rules:
      - alert: PvegateDown
        expr: up{job="pvegate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "pvegate on {{ $labels.instance }} does not answer"
          description: Unless another replica is up, nothing can be provisioned. Read its log.

      - alert: PvegateStoreDown
        expr: pvegate_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "pvegate on {{ $labels.instance }} cannot use its store"
          description: New IDs and clones wait, and then fail. Check Redis, or the disk of the data directory.

      - alert: PvegateUpstreamDown
        expr: pvegate_upstream_up == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "pvegate cannot reach {{ $labels.upstream }}"
          description: "`pvegate doctor` says why."

      - alert: PvegateFinding
        expr: max by (job, kind) (pvegate_findings) > 0
        labels: {severity: warning}
        annotations:
          summary: "pvegate has found a trouble: {{ $labels.kind }}"
          description: "`pvegate status` gives its cause and cure."

      - alert: PvegateLongWait
        expr: max by (job) (pvegate_longest_wait_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has been queued for over 30 minutes
          description: "Terraform gives up at about this point. `pvegate status` shows what the job waits for."

      - alert: PvegateQueueNearlyFull
        expr: max by (job) (sum without (state) (pvegate_jobs) / pvegate_jobs_limit) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue is over 80% full
          description: A full queue refuses clones. Look for a client in a loop, or raise --queue-length.

      - alert: PvegateJobsFailing
        expr: sum by (job, outcome) (increase(pvegate_jobs_finished_total{outcome!~"done|cancelled|dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs have failed: {{ $labels.outcome }}"
          description: "`pvegate status` lists them with their errors."

      - alert: PvegateLeftDraining
        expr: max by (job) (pvegate_draining) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: pvegate has been draining for an hour
          description: "It reserves and queues nothing until `pvegate resume`."
