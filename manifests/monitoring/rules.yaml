# Alert rules for Prometheus. docs/monitoring.md explains them.
# The label namespace is Kubernetes', and is simply absent elsewhere.
groups:
  - name: shardcar
    rules:
      - alert: ShardcarRunsFailed
        expr: sum by (namespace, job_name, outcome) (increase(shardcar_runs_total{outcome=~"failed|unknown"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Runs of {{ $labels.job_name }} ended {{ $labels.outcome }}"
          description: "See why with: shardcar runs {{ $labels.job_name }} --outcome {{ $labels.outcome }}"

      - alert: ShardcarRunsHeld
        expr: sum by (namespace, job_name) (shardcar_runs_held) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Shards of {{ $labels.job_name }} are held"
          description: "They run nothing until resolved. Start with: shardcar status {{ $labels.job_name }}"

      - alert: ShardcarRunsOverdue
        expr: max by (namespace, job_name) (shardcar_runs_overdue) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No instance can run {{ $labels.job_name }}"
          description: "Runs are due and nobody takes them. See why with: shardcar status {{ $labels.job_name }}"

      - alert: ShardcarJobDamaged
        expr: max by (namespace, job_name) (shardcar_job_damaged) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A damaged node has stopped {{ $labels.job_name }}"
          description: "The node is named by: shardcar status {{ $labels.job_name }}"

      - alert: ShardcarNoLeader
        expr: max by (namespace, job_name) (shardcar_job_leader) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No instance leads {{ $labels.job_name }}"
          description: "Its shards are not being assigned. Check the registry, and /readyz on its sidecars."

      - alert: ShardcarRegistryDisconnected
        expr: shardcar_registry_connected == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the registry"
          description: "It starts no run until it can."

      - alert: ShardcarSessionsExpiring
        expr: increase(shardcar_registry_sessions_total[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps losing its registry session"
          description: "Each loss cuts off its open calls. Look for CPU throttling or a bad link."

      - alert: ShardcarAppDown
        expr: min by (namespace, instance) (shardcar_job_app_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The app beside {{ $labels.instance }} does not answer"
          description: "That instance takes no shards meanwhile."

      - alert: ShardcarClockSkew
        expr: abs(shardcar_clock_skew_seconds) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The clocks of {{ $labels.instance }} and the registry disagree"
          description: "Beyond SHARDCAR_MAX_CLOCK_SKEW the instance takes no work."

      - alert: ShardcarHistoryLost
        expr: sum by (namespace, job_name) (increase(shardcar_history_lost_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Outcomes of {{ $labels.job_name }} are not reaching the history database"
          description: "Its backlog is full, and the oldest are being dropped. Runs are not affected."

      - alert: ShardcarJobStalled
        expr: max by (namespace, job_name, cause) (shardcar_job_cause{cause=~"registry_unwritable|no_instance|then_waiting|spawn_waiting|inbox_waiting|unassigned|retrying|behind|deadline_missed|assign_failed"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Work of {{ $labels.job_name }} is due and not being done: {{ $labels.cause }}"
          description: "See why with: shardcar status {{ $labels.job_name }}"

      - alert: ShardcarJobNeedsAttention
        expr: max by (namespace, job_name, cause) (shardcar_job_cause{cause=~"last_run_failed|gaps|instance_set_aside|history_waiting"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} needs attention: {{ $labels.cause }}"
          description: "See why, and what to do, with: shardcar status {{ $labels.job_name }}"

      - alert: ShardcarTasksLate
        expr: >
          max by (namespace, job_name) (shardcar_tasks_oldest_due_seconds) > 600
          unless on (namespace, job_name) shardcar_job_cause{cause="paused"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Tasks of {{ $labels.job_name }} have been due for over 10 minutes and have not started"
          description: "Add instances or raise CONCURRENCY. See the backlog with: shardcar status {{ $labels.job_name }}"

      # A job that no sidecar declares has no cause of its own, so only this rule sees its calls.
      - alert: ShardcarInboxKept
        expr: sum by (namespace) (shardcar_inbox_kept) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Tasks that were asked for in SQL cannot be applied"
          description: "Their job may be unknown or full. See why with: SELECT * FROM shardcar.inbox"

      - alert: ShardcarSignalsUnread
        expr: sum by (namespace, job_name) (increase(shardcar_signals_unread_total[15m])) > 0
        labels: { severity: info }
        annotations:
          summary: "Runs of {{ $labels.job_name }} ended with signals that they never took"
          description: "See which with: shardcar runs {{ $labels.job_name }}"

      - alert: ShardcarJobLeftWaiting
        expr: max by (namespace, job_name, cause) (shardcar_job_cause{cause=~"paused|upgrade_waiting"}) > 0
        for: 24h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.job_name }} has waited for a day: {{ $labels.cause }}"
          description: "A pause or an upgrade may have been forgotten. See: shardcar status {{ $labels.job_name }}"

      - alert: ShardcarRegistryUnwritable
        expr: shardcar_registry_unwritable == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The registry refuses the writes of {{ $labels.instance }}"
          description: "Nothing starts or is recorded. Its /readyz gives the reason, such as a full disk or a quota."

      - alert: ShardcarLogLinesDropped
        expr: increase(shardcar_log_lines_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Nobody reads the log of {{ $labels.instance }}"
          description: "Lines are being dropped. Runs are not affected."
