"""The aggregator: experts' advice in, forecasts out."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from hedgerow.aggregation.stage import AggregatorStage
from hedgerow_services.runtime import app
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.service import Figure, Gauge, Service

SCORED = Gauge("hedgerow_scored_events", "Events whose forecast has been scored")
LOSS = Gauge("hedgerow_loss", "Cumulative loss of the learner, each baseline and the reference")
ADJUSTED = Gauge("hedgerow_adjusted_loss", "The learner's loss less a rival's, on the same events")
INTERVALS = {
    "intervals": Gauge("hedgerow_intervals", "Scored trades that had an interval"),
    "covered": Gauge("hedgerow_intervals_covered", "Trades inside their interval"),
    "flagged": Gauge("hedgerow_flagged_events", "Trades far outside their interval"),
}
CALIBRATION = {
    "bin_count": Gauge("hedgerow_calibration_events", "Scored events in each tenth of [0, 1]"),
    "bin_forecast": Gauge("hedgerow_calibration_forecasts", "The sum of their forecasts"),
    "bin_outcome": Gauge("hedgerow_calibration_outcomes", "The sum of their outcomes"),
}
STANDINGS = {
    "regret": Gauge("hedgerow_regret", "The worst regret against an expert of the family", np.max),
    "bound": Gauge("hedgerow_regret_bound", "The proven bound on that regret", np.max),
    "weight": Gauge("hedgerow_family_weight", "The family's share of the weight", np.mean),
    "experts": Gauge("hedgerow_experts", "Experts of the family that have been scored"),
}


def figures(stage: AggregatorStage) -> Iterator[Figure]:
    if not hasattr(stage, "scores"):
        return
    yield from _scores(stage)
    standings = stage.standings()
    for family in standings["family"].unique().to_pylist():
        rows = standings.filter(pc.equal(standings["family"], family))
        streams = rows["stream"].combine_chunks()
        for column, gauge in STANDINGS.items():
            yield Figure(gauge, streams, rows[column].to_numpy(), {"family": family})


def _scores(stage: AggregatorStage) -> Iterator[Figure]:
    streams, scores, rivals, is_calibrated = stage.scores()
    yield Figure(SCORED, streams, scores["scored"])
    yield Figure(LOSS, streams, scores["loss"], {"forecaster": "learner"})
    for place, name in enumerate(rivals):
        theirs, ours = scores["rival_loss"][:, place], scores["loss_beside"][:, place]
        yield Figure(LOSS, streams, theirs, {"forecaster": name})
        yield Figure(ADJUSTED, streams, ours - theirs, {"against": name})
    has_any = scores["intervals"] > 0
    with_intervals = streams.filter(has_any)
    for field, gauge in INTERVALS.items():
        yield Figure(gauge, with_intervals, scores[field][has_any])
    for field, gauge in CALIBRATION.items() if is_calibrated else ():
        for tenth, sums in enumerate(scores[field].T):
            yield Figure(gauge, streams, sums, {"bin": str(tenth)})


SERVICE = Service("aggregator", port=9103, figures=figures)


def main(config: Config) -> None:
    app.run(SERVICE, config)
