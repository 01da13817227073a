# For `promtool test rules`. Each alert fires when it should, and neither sooner nor for a sound deployment.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: problems
    interval: 1m
    input_series:
      - {series: 'freshrec_problem{prefix="shop",code="no_worker"}', values: 0 1 1 1 0x20}
      - {series: 'freshrec_problem{prefix="shop",code="events_lost"}', values: 0 1 0x20}
      - {series: 'freshrec_problem{prefix="shop",code="growing_lag"}', values: 1x5 0x20}
      - {series: 'freshrec_problem{prefix="shop",code="backlog"}', values: 0x5 1x20}
      - {series: 'freshrec_problem{prefix="shop",code="redis_memory"}', values: 1x20}
      - {series: 'freshrec_healthy{prefix="shop"}', values: 0x10 stale}
    alert_rule_test:
      - {alertname: FreshrecStopped, eval_time: 2m}
      - alertname: FreshrecStopped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, prefix: shop, code: no_worker}
            exp_annotations: {summary: Lists of shop have stopped changing (no_worker). Run freshrec status.}
      - {alertname: FreshrecStopped, eval_time: 4m}
      - {alertname: FreshrecDataAtRisk, eval_time: 0m}
      - alertname: FreshrecDataAtRisk
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, prefix: shop, code: events_lost}
            exp_annotations: {summary: Events of shop are lost or about to be (events_lost). Run freshrec status.}
      - {alertname: FreshrecFallingBehind, eval_time: 9m}
      - alertname: FreshrecFallingBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, prefix: shop}
            exp_annotations: {summary: Lists of shop are behind their events. Run freshrec status.}
      - {alertname: FreshrecNeedsAttention, eval_time: 4m}
      - alertname: FreshrecNeedsAttention
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, prefix: shop, code: redis_memory}
            exp_annotations: {summary: shop reports redis_memory. Run freshrec status.}
      - {alertname: FreshrecUnwatched, eval_time: 15m}
      - alertname: FreshrecUnwatched
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No freshrec monitor is being scraped, so most of these alerts cannot fire."}
  - name: workers
    interval: 1m
    input_series:
      - {series: 'freshrec_events_total{prefix="bad"}', values: 0+1000x120}
      - {series: 'freshrec_events_total{prefix="good"}', values: 0+1000x120}
      - {series: 'freshrec_rejects_total{prefix="bad"}', values: 0+20x120}
      - {series: 'freshrec_rejects_total{prefix="good"}', values: 0+5x120}
      - {series: 'freshrec_event_to_list_seconds_bucket{prefix="bad",le="5.0"}', values: 0+900x120}
      - {series: 'freshrec_event_to_list_seconds_bucket{prefix="bad",le="7.0"}', values: 0+1000x120}
      - {series: 'freshrec_event_to_list_seconds_bucket{prefix="bad",le="+Inf"}', values: 0+1000x120}
      - {series: 'freshrec_event_to_list_seconds_bucket{prefix="good",le="5.0"}', values: 0+995x120}
      - {series: 'freshrec_event_to_list_seconds_bucket{prefix="good",le="7.0"}', values: 0+1000x120}
      - {series: 'freshrec_event_to_list_seconds_bucket{prefix="good",le="+Inf"}', values: 0+1000x120}
      - {series: 'freshrec_gain_total{prefix="bad",list="shown"}', values: 0+10x120}
      - {series: 'freshrec_gain_total{prefix="bad",list="popular"}', values: 0+20x120}
      - {series: 'freshrec_hits_total{prefix="bad",list="popular"}', values: 0+40x120}
      - {series: 'freshrec_gain_total{prefix="good",list="shown"}', values: 0+30x120}
      - {series: 'freshrec_gain_total{prefix="good",list="popular"}', values: 0+20x120}
      - {series: 'freshrec_hits_total{prefix="good",list="popular"}', values: 0+40x120}
      - {series: 'freshrec_gain_total{prefix="tiny",list="shown"}', values: 0x120}
      - {series: 'freshrec_gain_total{prefix="tiny",list="popular"}', values: 0+1x120}
      - {series: 'freshrec_hits_total{prefix="tiny",list="popular"}', values: 0+1x120}
    alert_rule_test:
      - alertname: FreshrecRejecting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, prefix: bad}
            exp_annotations: {summary: bad rejects more than one record in a hundred. Run freshrec rejects.}
      - alertname: FreshrecSlowLists
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, prefix: bad}
            exp_annotations: {summary: More than 1% of the events of bad take over 5 s to reach a list. Add workers.}
      - alertname: FreshrecWorseThanPopular
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, prefix: bad}
            exp_annotations: {summary: Users' lists of bad do worse than the popular one. Run freshrec evaluate.}
  - name: servers and warnings
    interval: 1m
    input_series:
      - {series: 'freshrec_problem{prefix="bad",code="no_server"}', values: 1x40}
      - {series: 'freshrec_warning{prefix="bad",code="clock_skew"}', values: 1x40}
      - {series: 'freshrec_warning{prefix="good",code="clock_skew"}', values: 0x40}
      - {series: 'freshrec_api_requests_total{prefix="bad",route="/v1/events",status="200"}', values: 0+1000x40}
      - {series: 'freshrec_api_requests_total{prefix="bad",route="/v1/events",status="503"}', values: 0+20x40}
      - {series: 'freshrec_api_requests_total{prefix="good",route="/v1/events",status="200"}', values: 0+1000x40}
      - {series: 'freshrec_api_requests_total{prefix="good",route="/v1/events",status="422"}', values: 0+500x40}
      - {series: 'freshrec_api_requests_total{prefix="good",route="/v1/events",status="503"}', values: 0+2x40}
      - {series: 'freshrec_api_requests_total{prefix="good",route="/ready",status="503"}', values: 0+500x40}
      - {series: 'freshrec_api_request_seconds_bucket{prefix="bad",route="/v1/recommend",le="0.1"}', values: 0+900x40}
      - {series: 'freshrec_api_request_seconds_bucket{prefix="bad",route="/v1/recommend",le="1.0"}', values: 0+1000x40}
      - {series: 'freshrec_api_request_seconds_bucket{prefix="bad",route="/v1/recommend",le="+Inf"}', values: 0+1000x40}
      - {series: 'freshrec_api_request_seconds_bucket{prefix="good",route="/v1/audience",le="0.1"}', values: 0x40}
      - {series: 'freshrec_api_request_seconds_bucket{prefix="good",route="/v1/audience",le="1.0"}', values: 0+1000x40}
      - {series: 'freshrec_api_request_seconds_bucket{prefix="good",route="/v1/audience",le="+Inf"}', values: 0+1000x40}
    alert_rule_test:
      - {alertname: FreshrecHasWarnings, eval_time: 29m}
      - alertname: FreshrecHasWarnings
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, prefix: bad, code: clock_skew}
            exp_annotations: {summary: bad warns of clock_skew. Run freshrec status.}
      - alertname: FreshrecApiDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, prefix: bad}
            exp_annotations: {summary: No API server of bad is running.}
      - alertname: FreshrecApiFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, prefix: bad}
            exp_annotations: {summary: The API of bad fails or refuses over 1% of requests. Run freshrec status.}
      - alertname: FreshrecApiSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, prefix: bad}
            exp_annotations: {summary: More than 1% of the queries of bad take over 100 ms. Add servers.}
