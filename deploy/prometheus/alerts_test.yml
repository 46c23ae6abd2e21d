rule_files: [alerts.yml]

tests:
  - name: a healthy leader and standby raise nothing, through a short failover too
    interval: 1m
    input_series:
      - {series: 'up{job="apportion", instance="a"}', values: 1x20}
      - {series: 'apportion_leader{job="apportion", instance="a"}', values: 1x4 0x15}
      - {series: 'apportion_leader{job="apportion", instance="b"}', values: 0x5 1x14}
      - {series: 'apportion_holding_back{job="apportion", instance="b"}', values: _x6 1 0x12}
      - {series: 'apportion_agents{job="apportion", state="active"}', values: 95x20}
      - {series: 'apportion_agents{job="apportion", state="unreachable"}', values: 5x20}
      - {series: 'apportion_commit_seconds_bucket{job="apportion", le="0.5"}', values: 0+100x20}
      - {series: 'apportion_commit_seconds_bucket{job="apportion", le="+Inf"}', values: 0+100x20}
      - {series: 'apportion_log_lines_dropped_total{job="apportion", instance="a"}', values: 0x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}

  - name: every daemon is down
    interval: 1m
    input_series:
      - {series: 'up{job="apportion", instance="a"}', values: 1 1 0x10}
      - {series: 'apportion_leader{job="apportion", instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: ApportionNoLeader, eval_time: 1m, exp_alerts: []}
      - alertname: ApportionNoLeader
        eval_time: 3m
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No daemon leads, so nothing is offered or placed."}
      - alertname: ApportionDaemonDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: apportion, instance: a}
            exp_annotations: {summary: "a cannot be scraped."}

  - name: every daemon stands by
    interval: 1m
    input_series:
      - {series: 'apportion_leader{job="apportion", instance="a"}', values: 0x5}
      - {series: 'apportion_leader{job="apportion", instance="b"}', values: 0x5}
    alert_rule_test:
      - {alertname: ApportionNoLeader, eval_time: 2m, exp_alerts: *no-leader}

  - name: two daemons lead
    interval: 1m
    input_series:
      - {series: 'apportion_leader{job="apportion", instance="a"}', values: 1x5}
      - {series: 'apportion_leader{job="apportion", instance="b"}', values: 1x5}
    alert_rule_test:
      - alertname: ApportionSeveralLeaders
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "2 daemons lead. Check that they share one store."}

  - name: the leader is in trouble
    interval: 1m
    input_series:
      - {series: 'apportion_holding_back{instance="a"}', values: 1x10}
      - {series: 'apportion_agents{job="apportion", state="active"}', values: 75x10}
      - {series: 'apportion_agents{job="apportion", state="unreachable"}', values: 25x10}
      - {series: 'apportion_commit_seconds_bucket{instance="a", le="0.5"}', values: 0+50x10}
      - {series: 'apportion_commit_seconds_bucket{instance="a", le="1.0"}', values: 0+100x10}
      - {series: 'apportion_commit_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x10}
      - {series: 'apportion_log_lines_dropped_total{instance="a"}', values: 0+3x10}
    alert_rule_test:
      - alertname: ApportionOffersHeldBack
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Since its restart, the leader still waits for agents to return."}
      - alertname: ApportionAgentsUnreachable
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: apportion}
            exp_annotations: {summary: "25% of the agents are out of reach."}
      - alertname: ApportionSlowStore
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Writes to the store take over 0.5 s, and answers wait for them."}
      - alertname: ApportionLogLinesDropped
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot write its log."}
