# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  # Instance "well" must raise nothing, and instance "ill" everything.
  - interval: 1m
    input_series:
      - {series: 'up{job="weir",instance="well"}', values: 1+0x20}
      - {series: 'weir_healthy{instance="well"}', values: 1+0x20}
      - {series: 'weir_capture_packets_total{instance="well"}', values: 0+100000x20}
      - {series: 'weir_group_packets_in_total{instance="well",group="a"}', values: 0+100000x20}
      - {series: 'weir_group_dropped_total{instance="well",group="a",reason="capture"}', values: 0+10x20}
      - {series: 'weir_sensor_up{instance="well"}', values: 1+0x20}
      - {series: 'weir_sensor_shedding{instance="well"}', values: 0+0x15 1 0+0x3}
      - {series: 'weir_sensor_restarts_total{instance="well"}', values: 0+0x10 1+0x9}
      - {series: 'weir_reloads_total{instance="well",result="ok"}', values: 0+1x20}
      - {series: 'weir_rules{instance="well",state="failed"}', values: 0+0x20}
      - {series: 'weir_triage_misses_total{instance="well"}', values: 3+0x20}
      - {series: 'weir_problem_onsets_total{instance="well",condition="no_sensor"}', values: 0+0x10 1+0x9}
      - {series: 'weir_log_lines_total{instance="well",result="written"}', values: 0+100x20}
      - {series: 'weir_log_lines_total{instance="well",result="dropped"}', values: 0+0x20}
      - {series: 'weir_problem_onsets_total{instance="ill",condition="log_stalled"}', values: 0+1x20}
      - {series: 'weir_log_lines_total{instance="ill",result="dropped"}', values: 0+0x15 5+0x4}
      - {series: 'up{job="weir",instance="ill"}', values: 0+0x20}
      - {series: 'weir_healthy{instance="ill"}', values: 0+0x20}
      - {series: 'weir_capture_packets_total{instance="ill"}', values: 7+0x20}
      - {series: 'weir_group_packets_in_total{instance="ill",group="a"}', values: 0+100000x20}
      - {series: 'weir_group_dropped_total{instance="ill",group="a",reason="capture"}', values: 0+60x20}
      - {series: 'weir_group_dropped_total{instance="ill",group="a",reason="queue_full"}', values: 0+60x20}
      - {series: 'weir_sensor_up{instance="ill"}', values: 0+0x20}
      - {series: 'weir_sensor_shedding{instance="ill"}', values: 1+0x20}
      - {series: 'weir_sensor_restarts_total{instance="ill"}', values: 0+1x20}
      - {series: 'weir_reloads_total{instance="ill",result="failed"}', values: 0+0x10 1+0x9}
      - {series: 'weir_rules{instance="ill",state="failed"}', values: 2+0x20}
      - {series: 'weir_triage_misses_total{instance="ill"}', values: 0+0x10 1+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="ill"}', value: 12}]
