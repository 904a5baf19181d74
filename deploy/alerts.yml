# Prometheus alert rules for Sooner. The thresholds are starting points: set them from `sooner stats`.
# Each rule needs some traffic, so that one bad request on a quiet night wakes nobody.
groups:
  - name: sooner
    rules:
      # Misses only: hits take microseconds, and enough of them would hide any slowness.
      - alert: SoonerSlowFirstToken
        expr: |
          histogram_quantile(0.95, sum by (job, le) (rate(sooner_first_token_seconds_bucket{cache="miss",outcome!="computed"}[10m]))) > 3
          and sum by (job) (increase(sooner_first_token_seconds_count{cache="miss",outcome!="computed"}[10m])) >= 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The slowest 5% of misses wait {{ $value | humanizeDuration }} or more for a first token.
          description: Run `sooner stats --last 30m` to see the stage, and what the slow ones have in common.

      - alert: SoonerFailures
        expr: |
          sum by (job) (rate(sooner_failures_total[5m])) / sum by (job) (rate(sooner_requests_total[5m])) > 0.05
          and sum by (job) (increase(sooner_failures_total[5m])) >= 5
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get no whole answer."
          description: Run `sooner stats --last 15m --by upstream,model` to see where.

      # Needs audits, which are off by default: set share under [audit].
      - alert: SoonerWrongHits
        expr: |
          sum by (job) (increase(sooner_audits_wrong_total[6h])) / sum by (job) (increase(sooner_audits_total[6h])) > 0.02
          and sum by (job) (increase(sooner_audits_wrong_total[6h])) >= 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The judge finds {{ $value | humanizePercentage }} of semantic hits wrong.
          description: Review them in `sooner dashboard`, or raise the strictness.
