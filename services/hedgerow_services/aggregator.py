"""The aggregator: experts' advice in, forecasts out."""

from collections.abc import Iterator
from statistics import fmean

from hedgerow.stages.aggregator import AggregatorStage
from hedgerow_services.runtime import worker
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.service import Figure, Gauge, Service, route

SCORED = Gauge("hedgerow_scored_events", "Events whose forecast has been scored")
LOSS = Gauge("hedgerow_loss", "Cumulative loss of the learner, each baseline and the reference")
ADJUSTED = Gauge("hedgerow_adjusted_loss", "The learner's loss less a rival's, on the same events")
INTERVALS = Gauge("hedgerow_intervals", "Scored trades that had an interval")
COVERED = Gauge("hedgerow_intervals_covered", "Trades inside their interval")
FLAGGED = Gauge("hedgerow_flagged_events", "Trades far outside their interval")
CALIBRATION = (
    Gauge("hedgerow_calibration_events", "Scored events in each tenth of the forecasts' range"),
    Gauge("hedgerow_calibration_forecasts", "The sum of their forecasts"),
    Gauge("hedgerow_calibration_outcomes", "The sum of their outcomes"),
)
STANDINGS = {
    "regret": Gauge("hedgerow_regret", "The worst regret against an expert of the family", max),
    "bound": Gauge("hedgerow_regret_bound", "The proven bound on that regret", max),
    "weight": Gauge("hedgerow_family_weight", "The family's share of the weight", fmean),
    "experts": Gauge("hedgerow_experts", "Experts of the family that have been scored"),
}


def figures(stage: AggregatorStage) -> Iterator[Figure]:
    for stream, totals in stage.totals().items():
        yield Figure(SCORED, stream, totals.scored)
        for name, loss in {"learner": totals.loss, **totals.rivals}.items():
            yield Figure(LOSS, stream, loss, {"forecaster": name})
        for name, loss in totals.adjusted.items():
            yield Figure(ADJUSTED, stream, loss, {"against": name})
        if totals.intervals:
            yield Figure(INTERVALS, stream, totals.intervals)
            yield Figure(COVERED, stream, totals.covered)
            yield Figure(FLAGGED, stream, totals.flagged)
        for tenth, sums in enumerate(totals.calibration):
            for gauge, value in zip(CALIBRATION, sums, strict=True):
                yield Figure(gauge, stream, value, {"bin": str(tenth)})
    for row in stage.standings().to_pylist():
        for column, gauge in STANDINGS.items():
            yield Figure(gauge, row["stream"], row[column], {"family": row["family"]})


SERVICE = Service(
    "aggregator",
    port=9103,
    routes=[route(source, figures=figures) for source in ("vol-advice", "exam-advice", "advice")],
)


def main(config: Config) -> None:
    worker.run(SERVICE, config)
