# Example Prometheus alerting rules for operators built with gopf. For the
# Prometheus Operator, put "groups" under the spec of a PrometheusRule.
groups:
  - name: gopf
    rules:
      - alert: GopfHandlerGaveUp
        expr: max by (operator, kind, handler) (gopf_objects_failed) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.handler }} has given up on {{ $value }} {{ $labels.kind }} objects"
          description: Find them by their HandlerFailed Events. Mend each object, or run the operator's retry command.
      - alert: GopfHandlerKeepsRetrying
        expr: max by (operator, kind, handler) (gopf_objects_retrying) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.handler }} keeps failing on {{ $value }} {{ $labels.kind }} objects"
      - alert: GopfDeletionStuck
        expr: max by (operator, kind) (gopf_objects_stuck_deleting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A failing handler holds up the deletion of {{ $value }} {{ $labels.kind }} objects"
      - alert: GopfObjectsUnhandled
        expr: max by (operator, kind) (gopf_objects_unhandled) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects cannot be decoded or written to"
      - alert: GopfObjectsPaused
        expr: max by (operator, kind) (gopf_objects_paused) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects have been paused for a day"
      - alert: GopfWritesFailing
        expr: |
          sum by (operator, kind) (rate(gopf_writes_total{outcome="error"}[5m]))
            / sum by (operator, kind) (rate(gopf_writes_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the writes to {{ $labels.kind }} objects fail"
      - alert: GopfHandlerSlow
        expr: histogram_quantile(0.99, sum by (operator, kind, handler, le) (rate(gopf_handler_duration_seconds_bucket[15m]))) > 60
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "One call of {{ $labels.handler }} in a hundred takes over a minute"
      - alert: GopfThingNeedsAPerson
        expr: gopf_resources{state=~"Missing|AlreadyExists|CreateUnknown"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} things of {{ $labels.handler }} are {{ $labels.state }}"
      - alert: GopfBacklog
        expr: sum by (name) (workqueue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects are waiting for a worker of {{ $labels.name }}"
      # This needs a replica that is being scraped. Alert on the job's "up" as well.
      - alert: GopfNoLeader
        expr: max by (name) (leader_election_master_status) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.name }} holds the lease, so no handler runs"
