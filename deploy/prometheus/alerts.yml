# Alerts for daemons that are scraped under the job name `apportion`, standbys included.
# Check a change with `promtool test rules alerts_test.yml`.
groups:
  - name: apportion
    rules:
      - alert: ApportionNoLeader
        # `sum(apportion_leader) < 1` would stay silent when every daemon is down, for then there is no series.
        expr: absent(apportion_leader{job="apportion"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No daemon leads, so nothing is offered or placed."}

      - alert: ApportionSeveralLeaders
        expr: sum(apportion_leader{job="apportion"}) > 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} daemons lead. Check that they share one store."}

      - alert: ApportionDaemonDown
        expr: up{job="apportion"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: ApportionOffersHeldBack
        expr: apportion_holding_back == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Since its restart, the leader still waits for agents to return."}

      - alert: ApportionAgentsUnreachable
        expr: >
          sum by (job) (apportion_agents{state=~"disconnected|unreachable"})
          / sum by (job) (apportion_agents) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the agents are out of reach."}

      - alert: ApportionSlowStore
        expr: histogram_quantile(0.99, rate(apportion_commit_seconds_bucket[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Writes to the store take over 0.5 s, and answers wait for them."}

      - alert: ApportionLogLinesDropped
        expr: increase(apportion_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot write its log."}
