groups:
  - name: stream-logit
    rules:
      # Each drift begins the evidence anew, so the verdict may lapse for a moment.
      - alert: StreamLogitWorseThanBaseline
        expr: max by (name) (avg_over_time(stream_logit_verdict{verdict="no_better"}[5m])) > 0.7
        for: 7m
        labels: {severity: critical}
        annotations:
          summary: "The published model {{ $labels.name }} is no better than guessing."
          action: Check the labels upstream and the warnings on the daemon's page. To go back, see stream-logit versions and rollback.

      - alert: StreamLogitBreaker
        expr: max by (name) (stream_logit_warnings{kind="breaker"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The feed of {{ $labels.name }} is broken, so the model from before is served."
          action: The page and the log say why. Mend the feed, and the daemon goes on by itself. If the change is real, run stream-logit accept.

      - alert: StreamLogitSlice
        expr: max by (name) (stream_logit_warnings{kind="slice"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is worse than guessing on one kind of record."
          action: The page and the log name the field and its value. Check the labels and the fields of those records upstream.

      # With 200 of each class, chance alone moves the ratio by about 7%.
      - alert: StreamLogitMiscalibrated
        expr: >
          (max by (name) (stream_logit_calibration_ratio{model="published"}) > 1.25
          or min by (name) (stream_logit_calibration_ratio{model="published"}) < 0.8)
          and min by (name) (stream_logit_window_records) >= 200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The probabilities of {{ $labels.name }} are too high or too low by over a quarter."
          action: See the calibration charts on the page. Check model.negative_sample_rate, and whether a pin or the gate keeps an old version served.

      - alert: StreamLogitLeak
        expr: max by (name) (stream_logit_warnings{kind="leak"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "One field alone gives the label of {{ $labels.name }}, so its figures flatter."
          action: The page and the log name the field. Unless it is known at the time of prediction, list it in records.ignore.

      - alert: StreamLogitFieldMissing
        expr: max by (name) (stream_logit_warnings{kind="field_missing"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A field that {{ $labels.name }} learned from is now null, absent or renamed."
          action: The page and the log name the field. Check the producer.

      - alert: StreamLogitFieldRescaled
        expr: max by (name) (stream_logit_warnings{kind="field_rescaled"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A number that {{ $labels.name }} learns from has changed its scale."
          action: The page and the log name the field. Restore its unit, or send it under a new name.

      - alert: StreamLogitFieldStuck
        expr: max by (name) (stream_logit_warnings{kind="field_stuck"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A field that {{ $labels.name }} learns from is stuck at one value."
          action: The page and the log name the field and the value. Check the producer.

      - alert: StreamLogitFieldCategories
        expr: max by (name) (stream_logit_warnings{kind="field_categories"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A field that {{ $labels.name }} learns from has got another set of values."
          action: The page and the log name the field. If old values were respelt, restore the spelling.

      - alert: StreamLogitFieldMoved
        expr: max by (name) (stream_logit_warnings{kind="field_moved"}) > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "The values of a number that {{ $labels.name }} learns from have moved."
          action: The page and the log name the field. If that is expected, stream-logit accept clears it.

      - alert: StreamLogitFieldNew
        expr: max by (name) (stream_logit_warnings{kind="field_new"}) > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} is learning from a new field."
          action: The page and the log name the field. If it was renamed, restore the name; if it is not known at the time of prediction, list it in records.ignore.

      - alert: StreamLogitLabelRate
        expr: max by (name) (stream_logit_warnings{kind="label_rate"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The share of positives that {{ $labels.name }} gets has jumped."
          action: Check how labels are made and sampled upstream. If the change is real, the alert ends by itself.

      - alert: StreamLogitModelStale
        expr: >
          sum by (name) (rate(stream_logit_records_total{outcome="learned"}[5m])) > 0
          unless on (name) time() - stream_logit_published_timestamp_seconds < 600
          unless on (name) stream_logit_pinned_version > 0
          unless on (name) stream_logit_warnings{kind="breaker"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is learning, but has published nothing for ten minutes."
          action: If stream_logit_publish_gate_closed is 1, the log says why. Otherwise look for failed checkpoints, and for a shard 0 without an owner.

      - alert: StreamLogitPinForgotten
        expr: time() - min by (name) (stream_logit_pinned_timestamp_seconds) > 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has served a pinned version for over a day."
          action: Run stream-logit unpin, after a rollback if what it has learned meanwhile is bad.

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

      - alert: StreamLogitStalled
        expr: max by (name) (stream_logit_stalled_shards) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Records wait for {{ $labels.name }}, and a shard takes no checkpoints."
          action: The page names the shard. Read /readyz and the log of its owner, and start an instance if it has none.

      - alert: StreamLogitRejectionsHigh
        expr: >
          sum by (name) (rate(stream_logit_records_total{outcome="rejected"}[5m]))
          / sum by (name) (rate(stream_logit_records_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} rejects over 5% of its records."
          action: Run stream-logit check, then fix the producer or the records settings. The rejected topic has their positions.

      - alert: StreamLogitLabelsSilent
        expr: max by (name) (stream_logit_join_labels_silent and stream_logit_kafka_up == 1) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} gets events but no labels, so learning is on hold."
          action: Check the producer of join.topic; learning goes on once labels come again. If they are being rejected, the page says why. To take the events as unlabeled, set join.on_silence to continue.

      - alert: StreamLogitLabelsUnmatched
        expr: max by (name) (stream_logit_warnings{kind="no_match"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} gets labels that match no event, so nothing is learned."
          action: Run stream-logit check, and mend join.id or the producer that changed its ids.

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

      # A target that was a daemon, a model that has lost all its instances, or no daemon at all.
      - alert: StreamLogitDaemonDown
        expr: >
          up == 0 and on (job, instance) last_over_time(stream_logit_ready[1d])
          or count by (name) (last_over_time(stream_logit_ready[1d])) unless count by (name) (stream_logit_ready)
          or absent(stream_logit_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A stream-logit daemon does not answer scrapes.
          action: Read its last log line, which names the cause, and start it again. It resumes from its checkpoint.

      - alert: StreamLogitScorerNotReady
        expr: stream_logit_score_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not score into {{ $labels.output }}."
          action: Read its /readyz, which names the cause, such as that there is no model or no Kafka.

      - alert: StreamLogitScorerDown
        expr: >
          count by (output) (last_over_time(stream_logit_score_ready[1d]))
          unless count by (output) (stream_logit_score_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance is left that scores into {{ $labels.output }}."
          action: Read its last log line, which names the cause, and start it again. It goes on where it stopped.

      - alert: StreamLogitScorerLagGrowing
        expr: >
          sum by (output) (stream_logit_score_lag_records) > 10000
          and sum by (output) (deriv(stream_logit_score_lag_records[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The results in {{ $labels.output }} fall further behind."
          action: Start more instances, up to one for each partition of the input, or drop --keep.

      - alert: StreamLogitScorerRecordsUnfit
        expr: >
          sum by (output) (rate(stream_logit_score_records_total{outcome="rejected"}[5m]))
          + sum by (output) (rate(stream_logit_score_unrecognized_total[5m]))
          > 0.05 * sum by (output) (rate(stream_logit_score_records_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the records for {{ $labels.output }} are rejected, or have no feature that the model knows."
          action: Read the scorer's log, and compare the records with the fields of stream-logit show --json.
