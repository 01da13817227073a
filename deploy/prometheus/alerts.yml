# freshrec_problem comes from `freshrec monitor`. Its codes are those of `freshrec status`.
groups:
  - name: freshrec
    rules:
      - alert: FreshrecStopped
        expr: >-
          max by (prefix, code) (freshrec_problem{code=~"no_worker|stuck_worker|waiting_worker|kafka_unreachable|redis_unreachable|redis_too_old|redis_read_only|redis_node_down|no_topic|wrong_store"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Lists of {{ $labels.prefix }} have stopped changing ({{ $labels.code }}). Run freshrec status."
      - alert: FreshrecDataAtRisk
        expr: max by (prefix, code) (freshrec_problem{code=~"events_lost|state_lost|compacted_topic|retention_risk|redis_evicts"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Events of {{ $labels.prefix }} are lost or about to be ({{ $labels.code }}). Run freshrec status."
      - alert: FreshrecFallingBehind
        expr: max by (prefix) (freshrec_problem{code=~"growing_lag|backlog|stale_lists|unowned_shard|source_lag|stale_server"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Lists of {{ $labels.prefix }} are behind their events. Run freshrec status."
      - alert: FreshrecNeedsAttention
        expr: max by (prefix, code) (freshrec_problem{code=~"redis_memory|reject_burst|no_source|settings_differ"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.prefix }} reports {{ $labels.code }}. Run freshrec status."
      - alert: FreshrecHasWarnings
        expr: max by (prefix, code) (freshrec_warning) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.prefix }} warns of {{ $labels.code }}. Run freshrec status."
      - alert: FreshrecApiDown
        expr: max by (prefix) (freshrec_problem{code=~"no_server"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API server of {{ $labels.prefix }} is running."
      - alert: FreshrecApiFailing
        expr: >-
          sum by (prefix) (rate(freshrec_api_requests_total{route=~"/v1/.*",status=~"5.."}[5m]))
          > 0.01 * sum by (prefix) (rate(freshrec_api_requests_total{route=~"/v1/.*"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The API of {{ $labels.prefix }} fails or refuses over 1% of requests. Run freshrec status."
      - alert: FreshrecApiSlow
        expr: >-
          histogram_quantile(0.99, sum by (prefix, le) (rate(freshrec_api_request_seconds_bucket{route=~".*recommend"}[5m]))) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of the queries of {{ $labels.prefix }} take over 100 ms. Add servers."
      - alert: FreshrecUnwatched
        expr: absent(freshrec_healthy)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No freshrec monitor is being scraped, so most of these alerts cannot fire.
      - alert: FreshrecRejecting
        expr: >-
          sum by (prefix) (rate(freshrec_rejects_total[10m])) > 0.01 * sum by (prefix) (rate(freshrec_events_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.prefix }} rejects more than one record in a hundred. Run freshrec rejects."
      - alert: FreshrecSlowLists
        expr: >-
          histogram_quantile(0.99, sum by (prefix, le) (rate(freshrec_event_to_list_seconds_bucket[5m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of the events of {{ $labels.prefix }} take over 5 s to reach a list. Add workers."
      - alert: FreshrecWorseThanPopular
        expr: >-
          sum by (prefix) (increase(freshrec_gain_total{list="shown"}[1h]))
          < 0.9 * sum by (prefix) (increase(freshrec_gain_total{list="popular"}[1h]))
          and sum by (prefix) (increase(freshrec_hits_total{list="popular"}[1h])) > 200
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Users' lists of {{ $labels.prefix }} do worse than the popular one. Run freshrec evaluate."
