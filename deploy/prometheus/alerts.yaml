# Alert rules. They expect scrape jobs named gridmoot-meta and gridmoot-site.
groups:
  - name: gridmoot
    rules:
      - alert: GridmootProcessDown
        expr: up{job=~"gridmoot-(meta|site)"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: GridmootNobodyDecides
        expr: count(up{job="gridmoot-meta"}) unless max(gridmoot_deciding) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No meta-broker is scheduling jobs}
      - alert: GridmootSiteUnusable
        expr: gridmoot_site_state{state=~"offline|avoided"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The site {{ $labels.site }} is {{ $labels.state }}"}
      - alert: GridmootCommitsAreSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(gridmoot_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: PostgreSQL takes over half a second to commit}
      - alert: GridmootSiteCallsFail
        expr: increase(gridmoot_broker_failed_calls_total[5m]) > 2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }} cannot reach its {{ $labels.to }}"}
      - alert: GridmootSiteLosesJobs
        expr: increase(gridmoot_broker_attempts_total{outcome="lost"}[30m]) > 5
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }} keeps losing running jobs"}
