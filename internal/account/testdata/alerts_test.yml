rule_files: [../../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: slow misses fire, however many quick hits there are
    interval: 1m
    input_series:
      - {series: 'sooner_first_token_seconds_bucket{job="s",cache="miss",le="3"}', values: 0+9x30}
      - {series: 'sooner_first_token_seconds_bucket{job="s",cache="miss",le="5"}', values: 0+10x30}
      - {series: 'sooner_first_token_seconds_bucket{job="s",cache="miss",le="+Inf"}', values: 0+10x30}
      - {series: 'sooner_first_token_seconds_count{job="s",cache="miss"}', values: 0+10x30}
      - {series: 'sooner_first_token_seconds_bucket{job="s",cache="hit",le="3"}', values: 0+9000x30}
      - {series: 'sooner_first_token_seconds_bucket{job="s",cache="hit",le="5"}', values: 0+9000x30}
      - {series: 'sooner_first_token_seconds_bucket{job="s",cache="hit",le="+Inf"}', values: 0+9000x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: SoonerSlowFirstToken}
      - eval_time: 25m
        alertname: SoonerSlowFirstToken
        exp_alerts:
          - exp_labels: {job: s, severity: warning}
            exp_annotations:
              summary: The slowest 5% of misses wait 4s or more for a first token.
              description: Run `sooner stats --last 30m` to see the stage, and what the slow ones have in common.

  - name: failures and wrong hits fire
    interval: 1m
    input_series:
      - {series: 'sooner_requests_total{job="s",outcome="exact"}', values: 0+60x120}
      - {series: 'sooner_requests_total{job="s",outcome="direct"}', values: 0+40x120}
      - {series: 'sooner_failures_total{job="s"}', values: 0+10x120}
      - {series: 'sooner_audits_total{job="s"}', values: 0+20x120}
      - {series: 'sooner_audits_wrong_total{job="s"}', values: 0+1x120}
    alert_rule_test:
      - eval_time: 15m
        alertname: SoonerFailures
        exp_alerts:
          - exp_labels: {job: s, severity: critical}
            exp_annotations:
              summary: 10% of requests get no whole answer.
              description: Run `sooner stats --last 15m --by upstream,model` to see where.
      - eval_time: 1h
        alertname: SoonerWrongHits
        exp_alerts:
          - exp_labels: {job: s, severity: warning}
            exp_annotations:
              summary: The judge finds 5% of semantic hits wrong.
              description: Review them in `sooner dashboard`, or raise the strictness.

  - name: a healthy daemon is silent, and so is a quiet one with one bad request
    interval: 1m
    input_series:
      - {series: 'sooner_first_token_seconds_bucket{job="healthy",cache="miss",le="3"}', values: 0+99x60}
      - {series: 'sooner_first_token_seconds_bucket{job="healthy",cache="miss",le="+Inf"}', values: 0+100x60}
      - {series: 'sooner_first_token_seconds_count{job="healthy",cache="miss"}', values: 0+100x60}
      - {series: 'sooner_requests_total{job="healthy",outcome="direct"}', values: 0+100x60}
      - {series: 'sooner_failures_total{job="healthy"}', values: 0+2x60}
      - {series: 'sooner_audits_total{job="healthy"}', values: 0+100x60}
      - {series: 'sooner_audits_wrong_total{job="healthy"}', values: 0+1x60}
      - {series: 'sooner_first_token_seconds_bucket{job="quiet",cache="miss",le="5"}', values: 0+0x60}
      - {series: 'sooner_first_token_seconds_bucket{job="quiet",cache="miss",le="+Inf"}', values: 0+1x60}
      - {series: 'sooner_first_token_seconds_count{job="quiet",cache="miss"}', values: 0+1x60}
      - {series: 'sooner_requests_total{job="quiet",outcome="direct"}', values: 0+1x60}
      - {series: 'sooner_failures_total{job="quiet"}', values: 0+0.2x60}
      - {series: 'sooner_audits_total{job="quiet"}', values: 0+0x10 2+0x50}
      - {series: 'sooner_audits_wrong_total{job="quiet"}', values: 0+0x10 1+0x50}
    alert_rule_test:
      - {eval_time: 50m, alertname: SoonerSlowFirstToken}
      - {eval_time: 50m, alertname: SoonerFailures}
      - {eval_time: 50m, alertname: SoonerWrongHits}
