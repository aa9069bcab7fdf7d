# Prometheus alerting rules for a scrape job named "weir". alerts.test.yml tests them.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Weir on {{ $labels.instance }} does not answer, so its link may be unwatched."

      - alert: WeirUnhealthy
        expr: weir_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Weir on {{ $labels.instance }} cannot detect or cannot record. `weir status` says why."

      - alert: WeirProblemRecurs
        expr: increase(weir_problem_onsets_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The problem {{ $labels.condition }} keeps coming and going on {{ $labels.instance }}. The log has each time."

      - alert: WeirLosingEvents
        expr: increase(weir_log_lines_total{result="dropped"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events for {{ $labels.log }} on {{ $labels.instance }} were lost. Check its disk or its reader."

      - alert: WeirNoTraffic
        expr: rate(weir_capture_packets_total[5m]) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Weir on {{ $labels.instance }} sees no packets. Check the tap or mirror port."

      - alert: WeirDroppingPackets
        expr: >
          sum without (reason) (rate(weir_group_dropped_total[5m])) / rate(weir_group_packets_in_total[5m]) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} loses {{ $value | humanizePercentage }} of its packets."

      - alert: WeirSensorDown
        expr: weir_sensor_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Sensor {{ $labels.sensor }} is down, and the others of its group carry its flows."

      - alert: WeirSensorOverloaded
        expr: avg_over_time(weir_sensor_shedding[10m]) > 0.25
        labels: {severity: warning}
        annotations:
          summary: "Traffic for sensor {{ $labels.sensor }} is being shed. Add sensors, shunt, or prune the rules."

      - alert: WeirSensorRestarting
        expr: increase(weir_sensor_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Sensor {{ $labels.sensor }} keeps ending."

      - alert: WeirReloadFailed
        expr: increase(weir_reloads_total{result="failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A reload failed on {{ $labels.instance }}, which kept the config and rules that it had."

      - alert: WeirTriageMiss
        expr: increase(weir_triage_misses_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A sensor alerted on a flow that triage would have kept from it. Give Weir the fleet's rules."

      - alert: WeirRulesRefused
        expr: weir_rules{state="failed"} > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} rules do not load. `weir rules check` lists them."
