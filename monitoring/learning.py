"""How one stream is learned: its regret, its loss beside the baselines, and its weights."""

from grafana_foundation_sdk.builders.common import StackingConfig
from grafana_foundation_sdk.models.common import StackingMode
from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.parts import DASHED, Panel, board, choice, lines, shares

RECENT = "5m"


class Stream:
    """PromQL for the chosen stream. It moves between replicas, so each query sums over them."""

    def __init__(self, kind: str, mixers: str = "") -> None:
        """`mixers` matches the families that are built on other experts."""
        self.kind, self._mixers = kind, mixers
        self._labels = f'{{kind="{kind}", run="$run", stream="$stream"}}'

    def total(self, metric: str, by: str = "") -> str:
        return f"sum by ({by}) (hedgerow_{metric}{self._labels})"

    def recent(self, metric: str, by: str = "") -> str:
        return f"sum by ({by}) (delta(hedgerow_{metric}{self._labels}[{RECENT}]))"

    def worst(self, metric: str) -> str:
        return f"max by (family) (hedgerow_{metric}{self._labels})"

    def weights(self) -> dict[str, str]:
        """By legend. The mixers' weight is passed down to what they draw on."""

        def of_families(match: str) -> str:
            labels = f'{self._labels[:-1]}, family{match}"{self._mixers}"}}'
            return f"avg by (family) (hedgerow_family_weight{labels})"

        parts = f"avg by (part) (hedgerow_mixed_share{self._labels})"
        passed = {"{{part}}": f"{parts} * on () group_left sum({of_families('=~')})"}
        return (passed if self._mixers else {}) | {"{{family}}": of_families("!~")}


def trades() -> Dashboard:
    stream = Stream("trades", "gate|quoted")
    covered, flagged = "intervals_covered", "flagged_events"
    coverage = lines(
        "Interval coverage",
        "The share of trades whose volatility fell inside the interval given beforehand.",
        {
            "so far": f"{stream.total(covered)} / {stream.total('intervals')}",
            f"last {RECENT}": f"{stream.recent(covered)} / {stream.recent('intervals')}",
        },
        "percentunit",
    )
    outliers = lines(
        "Flagged trades",
        "The share of trades that were far outside their interval, and outside their quotes.",
        {f"last {RECENT}": f"{stream.recent(flagged)} / {stream.recent('intervals')}"},
        "percentunit",
    )
    return _board(stream, "trades", [coverage, outliers])


def answers() -> Dashboard:
    stream = Stream("answers", "tracer")
    count, forecasts, outcomes = (
        stream.total(f"calibration_{name}", "bin") for name in ("events", "forecasts", "outcomes")
    )
    observed = shares(
        "Calibration",
        "The share of correct answers, for each tenth of the forecasts' range.",
        {"forecast from 0.{{bin}}": f"sort({outcomes} / ({count} > 0))"},
    )
    gaps = lines(
        "Calibration error",
        "The mean outcome less the mean forecast, in each tenth. Above zero, students do better.",
        {"from 0.{{bin}}": f"({outcomes} - {forecasts}) / ({count} > 0)"},
        "percentunit",
    )
    return _board(stream, "answers", [observed, gaps])


def advice() -> Dashboard:
    return _board(Stream("advice"), "your own experts", [])


def _board(stream: Stream, title: str, particular: list[Panel]) -> Dashboard:
    choices = [
        choice("run", f'hedgerow_scored_events{{kind="{stream.kind}"}}'),
        choice("stream", f'hedgerow_scored_events{{kind="{stream.kind}", run="$run"}}'),
    ]
    regret = lines(
        "Regret against its bound",
        "The learner's loss less an expert's, while that expert was awake: the worst in each "
        "family, under the bound that is proven for it.",
        {"{{family}}": stream.worst("regret"), "{{family}} bound": stream.worst("regret_bound")},
    ).override_by_query("B", [DASHED])
    adjusted = lines(
        "Adjusted loss",
        "The learner's total loss less that of each baseline, such as the mid or the mark, and of "
        "the reference, on the same events. Where a line falls, the learner is the better.",
        {"{{against}}": stream.total("adjusted_loss", "against")},
    )
    weights = lines(
        "Weights",
        "Each family's share of the weight, if all experts were awake. That of the gates or the "
        "tracer is divided among what they drew on over about the last 200 events.",
        stream.weights(),
        "percentunit",
    )
    weights.min(0).max(1).fill_opacity(60).stacking(StackingConfig().mode(StackingMode.NORMAL))
    per_event = f"/ on () group_left {stream.recent('scored_events')}"
    loss = lines(
        "Mean loss",
        f"Per scored event, over the last {RECENT}. A rival adds none where it had no forecast.",
        {"{{forecaster}}": f"{stream.recent('loss', 'forecaster')} {per_event}"},
    )
    return board(stream.kind, title, choices, [regret, adjusted, weights, loss, *particular])
