# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gridmoot-meta", instance="a"}', values: 1x30}
      - {series: 'gridmoot_deciding{instance="a"}', values: 1x9 0x20}
      - {series: 'gridmoot_site_state{site="north", state="offline"}', values: 1x30}
      - {series: 'gridmoot_site_state{site="south", state="online"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: GridmootNobodyDecides}
      - eval_time: 15m
        alertname: GridmootNobodyDecides
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: {summary: No meta-broker is scheduling jobs}}
      - eval_time: 15m
        alertname: GridmootSiteUnusable
        exp_alerts:
          - exp_labels: {severity: warning, site: north, state: offline}
            exp_annotations: {summary: The site north is offline}
