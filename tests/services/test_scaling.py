from tests.services import events
from tests.services.deployment import samples
from tests.services.processes import wait_until


def test_two_replicas_share_eight_streams_with_unchanged_results(deploy):
    deployment = deploy(partitions=8)
    pairs = [[deployment.replica(name) for _ in "ab"] for name in ("expert-pool", "aggregator")]
    for replica in (replica for pair in pairs for replica in pair):
        wait_until(
            lambda r=replica: samples(r, "hedgerow_partition_ready").count(1) in (8, 12), 240
        )
    for pair in pairs:
        wait_until(lambda p=pair: len({len(samples(r, "hedgerow_lag_records")) for r in p}) == 1)

    sent = events.answers(4000, streams=8)
    deployment.send("answers", sent, events.stream_of("answers"))
    found = deployment.read("exam-forecasts", len(sent))
    assert events.by_stream("answers", found) == events.embedded("answers", sent)
    for pair in pairs:
        shares = [sum(samples(replica, "hedgerow_events_total")) for replica in pair]
        assert min(shares) > 0
        assert sum(shares) == len(sent)
