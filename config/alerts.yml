# A comparison with 0 drops NaN, which standbys and unjudged models report.
groups:
  - name: stream-logit
    rules:
      - alert: StreamLogitWorseThanBaseline
        expr: >
          avg by (name) (stream_logit_log_loss{model="published"} > 0 and on (instance) stream_logit_standby == 0)
          >= avg by (name) (stream_logit_baseline_log_loss > 0 and on (instance) stream_logit_standby == 0)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The published model {{ $labels.name }} is no better than guessing."
          action: Check the labels upstream and the warnings on the daemon's page. Import a backup to roll back, and consider publish.gate.

      - alert: StreamLogitModelStale
        expr: >
          sum by (name) (rate(stream_logit_records_total{outcome="learned"}[5m])) > 0
          unless on (name) time() - stream_logit_published_timestamp_seconds < 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is learning, but has published nothing for ten minutes."
          action: If stream_logit_publish_gate_closed is 1, the log says why. Otherwise look for failed checkpoints, and for a shard 0 without an owner.

      - alert: StreamLogitLagGrowing
        expr: >
          sum by (name) (stream_logit_consumer_lag_records) > 10000
          and sum by (name) (stream_logit_consumer_lag_records)
          > sum by (name) (stream_logit_consumer_lag_records offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is falling behind its topic."
          action: See whether /readyz says it is paused. Otherwise publish less often, batch at the producer, or add shards and instances.

      - alert: StreamLogitRejectionsHigh
        expr: >
          sum by (name) (rate(stream_logit_records_total{outcome="rejected"}[5m]))
          / sum by (name) (rate(stream_logit_records_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} rejects over 5% of its records."
          action: Run stream-logit check, then fix the producer or the records settings. The records are kept in the rejected topic.

      - alert: StreamLogitLabelsSilent
        expr: max by (name) (stream_logit_join_labels_silent and stream_logit_kafka_up == 1) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} gets events but no labels, so learning is on hold."
          action: Check the producer of join.topic; learning goes on once it has caught up. To take the events as unlabeled, set join.on_silence to continue.

      - alert: StreamLogitLabelsFull
        expr: max by (name) (stream_logit_join_labels_full) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} holds join.max_labels labels, so learning is paused."
          action: Raise join.max_labels or shorten join.window, and restart before Kafka deletes the waiting events. No label has been dropped.

      - alert: StreamLogitKafkaDown
        expr: stream_logit_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka."
          action: Check the brokers and the network; /readyz has the cause. The daemon goes on by itself afterwards.

      - alert: StreamLogitNotReady
        expr: stream_logit_ready == 0 and stream_logit_kafka_up == 1 unless stream_logit_join_labels_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reaches Kafka, but is not ready."
          action: Read /readyz, which names the cause, such as a Schema Registry outage or a pause before unreadable records.

      - alert: StreamLogitDaemonDown
        expr: up{job="stream-logit"} == 0 or absent(up{job="stream-logit"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A stream-logit daemon does not answer scrapes.
          action: Read its last log line, which names the cause, and start it again. It resumes from its checkpoint.
