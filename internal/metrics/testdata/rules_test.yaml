# For "promtool test rules": one sick instance raises every alert, and one healthy instance none.
rule_files: [../../../manifests/monitoring/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'shardcar_runs_total{instance="sick", job_name="sick", outcome="failed"}', values: 0+1x20 }
      - { series: 'shardcar_runs_held{instance="sick", job_name="sick"}', values: 1+0x20 }
      - { series: 'shardcar_runs_overdue{instance="sick", job_name="sick"}', values: 1+0x20 }
      - { series: 'shardcar_job_damaged{instance="sick", job_name="sick"}', values: 1+0x20 }
      - { series: 'shardcar_job_leader{instance="sick", job_name="sick"}', values: 0+0x20 }
      - { series: 'shardcar_job_app_up{instance="sick", job_name="sick"}', values: 0+0x20 }
      - { series: 'shardcar_history_lost_total{instance="sick", job_name="sick"}', values: 0+1x20 }
      - { series: 'shardcar_registry_connected{instance="sick"}', values: 0+0x20 }
      - { series: 'shardcar_registry_sessions_total{instance="sick"}', values: 1+1x20 }
      - { series: 'shardcar_clock_skew_seconds{instance="sick"}', values: -30+0x20 }
      - { series: 'shardcar_tasks_oldest_due_seconds{instance="sick", job_name="sick"}', values: 600+60x20 }
      - { series: 'shardcar_signals_unread_total{instance="sick", job_name="sick"}', values: 0+1x20 }

      - { series: 'shardcar_runs_total{instance="well", job_name="well", outcome="succeeded"}', values: 0+1x20 }
      - { series: 'shardcar_runs_total{instance="well", job_name="well", outcome="failed"}', values: 5+0x20 }
      - { series: 'shardcar_runs_held{instance="well", job_name="well"}', values: 0+0x20 }
      - { series: 'shardcar_runs_overdue{instance="well", job_name="well"}', values: 0+0x20 }
      - { series: 'shardcar_job_damaged{instance="well", job_name="well"}', values: 0+0x20 }
      - { series: 'shardcar_job_leader{instance="well", job_name="well"}', values: 1+0x20 }
      - { series: 'shardcar_job_leader{instance="follower", job_name="well"}', values: 0+0x20 }
      - { series: 'shardcar_job_app_up{instance="well", job_name="well"}', values: 1+0x20 }
      - { series: 'shardcar_history_lost_total{instance="well", job_name="well"}', values: 0+0x20 }
      - { series: 'shardcar_registry_connected{instance="well"}', values: 1+0x20 }
      - { series: 'shardcar_registry_sessions_total{instance="well"}', values: 1+0x20 }
      - { series: 'shardcar_clock_skew_seconds{instance="well"}', values: 1+0x20 }
      - { series: 'shardcar_tasks_oldest_due_seconds{instance="well", job_name="well"}', values: 2+0x20 }
      - { series: 'shardcar_signals_unread_total{instance="well", job_name="well"}', values: 3+0x20 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", job_name=~"sick|", instance=~"sick|"})
        eval_time: 15m
        exp_samples: [{ labels: "{}", value: 12 }]
      - expr: count(ALERTS)
        eval_time: 15m
        exp_samples: [{ labels: "{}", value: 12 }]
  - name: a pause makes tasks late on purpose
    interval: 1m
    input_series:
      - { series: 'shardcar_tasks_oldest_due_seconds{instance="a", job_name="expire"}', values: 600+60x20 }
      - { series: 'shardcar_job_cause{instance="b", job_name="expire", cause="paused"}', values: 1+0x20 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="ShardcarTasksLate"}', eval_time: 15m, exp_samples: [] }
  - name: a task that SQL adds to an unknown job raises an alert, though no job has a cause
    interval: 1m
    input_series:
      - { series: 'shardcar_inbox_kept{namespace="sick", instance="a"}', values: 2+0x20 }
      - { series: 'shardcar_inbox_kept{namespace="sick", instance="b"}', values: 0+0x20 }
      - { series: 'shardcar_inbox_kept{namespace="well", instance="c"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{namespace="sick"}', value: 1 }]
