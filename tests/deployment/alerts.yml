# For `promtool test rules`. Each alert fires beside a healthy series, for which it must not.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - {series: 'hedgerow_lag_records{topic="trades", partition="0"}', values: 60000x20}
      - {series: 'hedgerow_lag_records{topic="trades", partition="1"}', values: 60000x20}
      - {series: 'hedgerow_lag_records{topic="answers", partition="0"}', values: 900000x4 1x16}
      - {series: 'hedgerow_latency_seconds_sum{topic="vols"}', values: 0+600x20}
      - {series: 'hedgerow_latency_seconds_count{topic="vols"}', values: 0+30x20}
      - {series: 'hedgerow_latency_seconds_sum{topic="programs"}', values: 0+20x20}
      - {series: 'hedgerow_latency_seconds_count{topic="programs"}', values: 0+1x20}
      - {series: 'hedgerow_latency_seconds_sum{topic="quotes"}', values: 5x20}
      - {series: 'hedgerow_latency_seconds_count{topic="quotes"}', values: 9x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: HedgerowLag}
      - eval_time: 8m
        alertname: HedgerowLag
        exp_alerts:
          - exp_labels: {severity: warning, topic: trades}
            exp_annotations:
              summary: The service that reads trades is not keeping up.
              action: &lag Add replicas, up to one for each partition. If one stream fills a core, split it.
          - exp_labels: {severity: warning, topic: vols}
            exp_annotations: {summary: The service that reads vols is not keeping up., action: *lag}

  - interval: 30s
    input_series:
      - {series: 'hedgerow_checkpoint_age_seconds{topic="vols", partition="0"}', values: 0+30x20}
      - {series: 'hedgerow_checkpoint_age_seconds{topic="trades", partition="0"}', values: 4x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: HedgerowStaleCheckpoint}
      - eval_time: 7m
        alertname: HedgerowStaleCheckpoint
        exp_alerts:
          - exp_labels: {severity: warning, topic: vols}
            exp_annotations:
              summary: Redis has had no checkpoint of vols for five minutes.
              action: Check that Redis answers and has memory left, before the topic's retention passes.

  - interval: 30s
    input_series:
      - {series: 'hedgerow_rejects_total{topic="trades", reason="malformed"}', values: 0x10 200+200x10}
      - {series: 'hedgerow_events_total{topic="trades"}', values: 0+300x21}
      - {series: 'hedgerow_rejects_total{topic="answers", reason="malformed"}', values: 0+50x21}
      - {series: 'hedgerow_events_total{topic="answers"}', values: 0+5000x21}
      - {series: 'hedgerow_rejects_total{topic="advice", reason="malformed"}', values: 0+1x21}
      - {series: 'hedgerow_events_total{topic="advice"}', values: 0+1x21}
    alert_rule_test:
      - {eval_time: 5m, alertname: HedgerowRejectBurst}
      - eval_time: 8m
        alertname: HedgerowRejectBurst
        exp_alerts:
          - exp_labels: {severity: warning, topic: trades}
            exp_annotations:
              summary: More than a tenth of trades are rejected.
              action: Read the causes with `hedgerow topic rejects`, mend the producer, and send them again.

  - interval: 30s
    input_series:
      - {series: 'hedgerow_feed_last_event_timestamp_seconds{venue="deribit"}', values: 0+30x4 120x16}
      - {series: 'hedgerow_feed_last_event_timestamp_seconds{venue="simulated"}', values: 0+30x14 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: HedgerowFeedStalled}
      - eval_time: 6m
        alertname: HedgerowFeedStalled
        exp_alerts:
          - exp_labels: {severity: critical, venue: deribit}
            exp_annotations:
              summary: The deribit feed has sent nothing for two minutes.
              action: Read the feed's log, then check the venue's status and the route to it and to Kafka.
      - {eval_time: 9m, alertname: HedgerowFeedGone}
      - eval_time: 11m
        alertname: HedgerowFeedGone
        exp_alerts:
          - exp_labels: {severity: critical, venue: simulated}
            exp_annotations:
              summary: The simulated feed is no longer running.
              action: Start it again. If you stopped it on purpose, this clears in an hour.

  - interval: 1m
    input_series:
      - {series: 'hedgerow_unread_fields_total{topic="trades", field="venue"}', values: 1+5x150}
      - {series: 'hedgerow_unread_fields_total{topic="trades", field="(other)"}', values: 0x150}
      - {series: 'hedgerow_unread_fields_total{topic="trades", field="rat"}', values: _x70 1x80}
    alert_rule_test:
      - eval_time: 75m
        alertname: HedgerowUnreadField
        exp_alerts:
          - exp_labels: {severity: warning, topic: trades, field: rat}
            exp_annotations:
              summary: Events on trades have a new field, rat, that nothing reads.
              action: They are learned without it. If it is misspelt, mend the producer. This clears in an hour.
      - {eval_time: 140m, alertname: HedgerowUnreadField}

  - interval: 1m
    input_series:
      - {series: 'hedgerow_rejects_total{topic="trades", reason="unknown id"}', values: 0x5 1x30}
      - {series: 'hedgerow_rejects_total{topic="answers", reason="malformed"}', values: 0+1x36}
    alert_rule_test:
      - eval_time: 8m
        alertname: HedgerowCorrectionRefused
        exp_alerts:
          - exp_labels: {severity: warning, topic: trades}
            exp_annotations:
              summary: A correction on trades found no event, so a mistake may still be learned.
              action: Read it with `hedgerow topic rejects`. Check its id and stream; if it is too old, the reject names the cure.
      - {eval_time: 30m, alertname: HedgerowCorrectionRefused}

  # Quotes flow on both. Only one has trades, and the other came back after a weekend.
  - interval: 1m
    input_series:
      - {series: 'hedgerow_feed_last_event_timestamp_seconds{venue="deribit"}', values: 0+60x70}
      - {series: 'hedgerow_feed_last_trade_timestamp_seconds{venue="deribit"}', values: 0+60x2 120x68}
      - {series: 'hedgerow_feed_last_gap_timestamp_seconds{venue="deribit"}', values: 60x70}
      - {series: 'hedgerow_feed_last_trade_timestamp_seconds{venue="simulated"}', values: 0+60x70}
      - {series: 'hedgerow_feed_last_gap_timestamp_seconds{venue="simulated"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: HedgerowFeedWithoutTrades}
      - eval_time: 35m
        alertname: HedgerowFeedWithoutTrades
        exp_alerts:
          - exp_labels: {severity: warning, venue: deribit}
            exp_annotations:
              summary: The deribit feed has sent no trade for half an hour.
              action: Read the feed's log, and check whether the venue is trading.
      - eval_time: 2m
        alertname: HedgerowFeedGap
        exp_alerts:
          - exp_labels: {severity: warning, venue: deribit}
            exp_annotations:
              summary: The deribit feed was away for longer than the venue keeps its trades.
              action: The feed's log has the times that are missing. Forecasts go on without those trades.
      - {eval_time: 65m, alertname: HedgerowFeedGap}

  # BTC leads for an hour and then trails, which its totals do not show. ETH trails only the
  # reference, SOL has too few events, and the streams in "(other)" have changed.
  - interval: 1m
    input_series:
      - {series: 'hedgerow_adjusted_loss{kind="trades", run="live", stream="BTC", against="naive"}', values: 0-1x60 -60+0.3x90}
      - {series: 'hedgerow_loss{kind="trades", run="live", stream="BTC", forecaster="learner"}', values: 0+1x151}
      - {series: 'hedgerow_scored_events{kind="trades", run="live", stream="BTC"}', values: 0+20x151}
      - {series: 'hedgerow_adjusted_loss{kind="trades", run="live", stream="ETH", against="naive"}', values: 0+0.05x151}
      - {series: 'hedgerow_adjusted_loss{kind="trades", run="live", stream="ETH", against="reference"}', values: 0+0.5x151}
      - {series: 'hedgerow_loss{kind="trades", run="live", stream="ETH", forecaster="learner"}', values: 0+1x151}
      - {series: 'hedgerow_scored_events{kind="trades", run="live", stream="ETH"}', values: 0+20x151}
      - {series: 'hedgerow_adjusted_loss{kind="trades", run="live", stream="SOL", against="naive"}', values: 0+0.5x151}
      - {series: 'hedgerow_loss{kind="trades", run="live", stream="SOL", forecaster="learner"}', values: 0+1x151}
      - {series: 'hedgerow_scored_events{kind="trades", run="live", stream="SOL"}', values: 0+1x151}
      - {series: 'hedgerow_adjusted_loss{kind="trades", run="live", stream="(other)", against="naive"}', values: 0-1x100 -20-1x50}
      - {series: 'hedgerow_loss{kind="trades", run="live", stream="(other)", forecaster="learner"}', values: 0+1x100 20+1x50}
      - {series: 'hedgerow_scored_events{kind="trades", run="live", stream="(other)"}', values: 0+100x100 9000+100x50}
    alert_rule_test:
      - {eval_time: 60m, alertname: HedgerowBehindBaseline}
      - eval_time: 140m
        alertname: HedgerowBehindBaseline
        exp_alerts:
          - exp_labels: {severity: warning, kind: trades, stream: BTC, against: naive}
            exp_annotations:
              summary: On BTC, naive has had a tenth less loss for an hour.
              action: Look for bad input in the stream, then replay its log with --report to see which experts fail.

  - interval: 1m
    input_series:
      - {series: 'hedgerow_partition_ready{topic="vols", partition="3"}', values: 0x12}
      - {series: 'hedgerow_partition_ready{topic="vols", partition="4"}', values: 0x5 1x7}
    alert_rule_test:
      - eval_time: 11m
        alertname: HedgerowPartitionStuck
        exp_alerts:
          - exp_labels: {severity: critical, topic: vols, partition: "3"}
            exp_annotations:
              summary: Partition 3 of vols has not served for ten minutes.
              action: Read the service's log. Wait if it is recomputing, and otherwise mend Kafka or Redis.

  - interval: 1m
    input_series:
      - {series: 'up{job="hedgerow", service="iv", instance="a"}', values: 1x5}
      - {series: 'up{job="hedgerow", service="iv", instance="b"}', values: 0x5}
      - {series: 'up{job="hedgerow", service="expert-pool"}', values: 1x5}
      - {series: 'up{job="hedgerow", service="aggregator"}', values: 1 0x4}
      - {series: 'up{job="hedgerow", service="dpp"}', values: 1 stale}
      - {series: 'up{job="hedgerow", service="gateway"}', values: 1x5}
    alert_rule_test:
      - eval_time: 4m
        alertname: HedgerowServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, service: aggregator}
            exp_annotations:
              summary: No replica of aggregator answers.
              action: &down The last line of its log names the cause. Events wait in Kafka meanwhile.
          - exp_labels: {severity: critical, service: dpp}
            exp_annotations: {summary: No replica of dpp answers., action: *down}

  # One partition of answers fills, while the other, and trades, have room.
  - interval: 1m
    input_series:
      - {series: 'hedgerow_streams{topic="answers", partition="0"}', values: 850x9 1000x10}
      - {series: 'hedgerow_streams{topic="answers", partition="1"}', values: 3x20}
      - {series: 'hedgerow_streams{topic="trades", partition="0"}', values: 700x20}
      - {series: 'hedgerow_streams_limit{topic="answers", partition="0"}', values: 1000x20}
      - {series: 'hedgerow_streams_limit{topic="answers", partition="1"}', values: 1000x20}
      - {series: 'hedgerow_streams_limit{topic="trades", partition="0"}', values: 1000x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: HedgerowPartitionFull}
      - eval_time: 7m
        alertname: HedgerowStreamBudget
        exp_alerts:
          - exp_labels: {severity: warning, topic: answers}
            exp_annotations:
              summary: A partition of answers has used four fifths of its budget of streams.
              action: Look for junk with `hedgerow streams list`, or raise HEDGEROW_PARTITION_STREAMS if memory allows.
      - {eval_time: 13m, alertname: HedgerowStreamBudget}
      - eval_time: 13m
        alertname: HedgerowPartitionFull
        exp_alerts:
          - exp_labels: {severity: critical, topic: answers}
            exp_annotations:
              summary: A partition of answers rejects the events of new streams.
              action: Free junk with `hedgerow streams reset`, or raise HEDGEROW_PARTITION_STREAMS. Then send the rejects again.
