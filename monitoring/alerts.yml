groups:
  - name: hedgerow
    rules:
      # A record between services is a whole batch, so waiting time counts as well as records.
      - alert: HedgerowLag
        expr: |
          sum by (topic) (hedgerow_lag_records) > 100000
          or
          sum by (topic) (rate(hedgerow_latency_seconds_sum{topic!="programs"}[2m]))
            / sum by (topic) (rate(hedgerow_latency_seconds_count[2m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The service that reads {{ $labels.topic }} is not keeping up.
          action: Add replicas, up to one for each partition. If one stream fills a core, split it.

      - alert: HedgerowStaleCheckpoint
        expr: max by (topic) (hedgerow_checkpoint_age_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Redis has had no checkpoint of {{ $labels.topic }} for five minutes.
          action: Check that Redis answers and has memory left, before the topic's retention passes.

      - alert: HedgerowRejectBurst
        expr: |
          sum by (topic) (increase(hedgerow_rejects_total[5m])) > 100
          and
          sum by (topic) (increase(hedgerow_rejects_total[5m]))
            > 0.1 * sum by (topic) (increase(hedgerow_events_total[5m]))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of {{ $labels.topic }} are rejected.
          action: Read the causes with `hedgerow topic rejects`, mend the producer, and send them again.

      - alert: HedgerowCorrectionRefused
        expr: sum by (topic) (increase(hedgerow_rejects_total{reason="unknown id"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A correction on {{ $labels.topic }} found no event, so a mistake may still be learned.
          action: Read it with `hedgerow topic rejects`. Check its id and stream; if it is too old, the reject names the cure.

      - alert: HedgerowStreamBudget
        expr: max by (topic) (hedgerow_streams / hedgerow_streams_limit) > 0.8 < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A partition of {{ $labels.topic }} has used four fifths of its budget of streams.
          action: Look for junk with `hedgerow streams list`, or raise HEDGEROW_PARTITION_STREAMS if memory allows.

      - alert: HedgerowPartitionFull
        expr: max by (topic) (hedgerow_streams / hedgerow_streams_limit) >= 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A partition of {{ $labels.topic }} rejects the events of new streams.
          action: Free junk with `hedgerow streams reset`, or raise HEDGEROW_PARTITION_STREAMS. Then send the rejects again.

      # Only a new field is news: many producers always send a few of their own.
      - alert: HedgerowUnreadField
        expr: |
          sum by (topic, field) (hedgerow_unread_fields_total) > 0
          unless
          sum by (topic, field) (max_over_time(hedgerow_unread_fields_total[1d] offset 1h)) > 0
        labels: {severity: warning}
        annotations:
          summary: Events on {{ $labels.topic }} have a new field, {{ $labels.field }}, that nothing reads.
          action: They are learned without it. If it is misspelt, mend the producer. This clears in an hour.

      - alert: HedgerowFeedStalled
        expr: time() - max by (venue) (hedgerow_feed_last_event_timestamp_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.venue }} feed has sent nothing for two minutes.
          action: Read the feed's log, then check the venue's status and the route to it and to Kafka.

      # Quotes keep coming when trades stop. Bitcoin options pause for up to a quarter of an hour.
      - alert: HedgerowFeedWithoutTrades
        expr: time() - max by (venue) (hedgerow_feed_last_trade_timestamp_seconds) > 1800
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.venue }} feed has sent no trade for half an hour.
          action: Read the feed's log, and check whether the venue is trading.

      - alert: HedgerowFeedGap
        expr: time() - max by (venue) (hedgerow_feed_last_gap_timestamp_seconds > 0) < 3600
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.venue }} feed was away for longer than the venue keeps its trades.
          action: The feed's log has the times that are missing. Forecasts go on without those trades.

      # A feed whose process has ended leaves no series behind.
      - alert: HedgerowFeedGone
        expr: |
          count by (venue) (max_over_time(hedgerow_feed_last_event_timestamp_seconds[1h]))
          unless on (venue) hedgerow_feed_last_event_timestamp_seconds
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.venue }} feed is no longer running.
          action: Start it again. If you stopped it on purpose, this clears in an hour.

      # The count of events falls only when state is reset or the streams in "(other)" change.
      - alert: HedgerowBehindBaseline
        expr: |
          sum by (kind, stream, against) (
            delta(hedgerow_adjusted_loss{run="live", against!="reference"}[1h])
          )
          > on (kind, stream) group_left
          0.1 * sum by (kind, stream) (delta(hedgerow_loss{run="live", forecaster="learner"}[1h]))
          and on (kind, stream)
          sum by (kind, stream) (delta(hedgerow_scored_events{run="live"}[1h])) > 500
          unless on (kind, stream)
          resets(hedgerow_scored_events{run="live"}[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: On {{ $labels.stream }}, {{ $labels.against }} has had a tenth less loss for an hour.
          action: Look for bad input in the stream, then replay its log with --report to see which experts fail.

      - alert: HedgerowPartitionStuck
        expr: max by (topic, partition) (hedgerow_partition_ready) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} has not served for ten minutes.
          action: Read the service's log. Wait if it is recomputing, and otherwise mend Kafka or Redis.

      # Discovery drops a stopped replica, so there may be no `up` of zero to find.
      - record: hedgerow:replicas
        expr: count by (service) (up{job="hedgerow"} == 1)

      - alert: HedgerowServiceDown
        expr: |
          absent(hedgerow:replicas{service="iv"})
          or absent(hedgerow:replicas{service="expert-pool"})
          or absent(hedgerow:replicas{service="aggregator"})
          or absent(hedgerow:replicas{service="dpp"})
          or absent(hedgerow:replicas{service="gateway"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} answers.
          action: The last line of its log names the cause. Events wait in Kafka meanwhile.
