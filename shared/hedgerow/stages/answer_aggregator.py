"""The stage that forecasts whether each answer is correct."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.aggregation.games import LOG, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.engine.batches import Columns, Missing, size, take
from hedgerow.engine.columns import equals, present
from hedgerow.engine.events import NUMBER, TEXT
from hedgerow.engine.intake import NO_REJECTS
from hedgerow.exams.answers import CAP
from hedgerow.exams.presets import BASELINES
from hedgerow.settings import Settings
from hedgerow.stages.aggregator import AggregatorStage
from hedgerow.stages.forgetting import forgetting
from hedgerow.stages.wide_asks import gather

GAME = Game(LOG, 0.0, 1.0, cap=CAP, unit=1 / math.log(10))
_LISTS = {
    "chances": pa.large_list(pa.struct({"question": TEXT, "chance": NUMBER})),
    "strengths": pa.large_list(pa.struct({"tag": TEXT, "chance": NUMBER})),
}


class AnswerAggregator(AggregatorStage):
    """The answer pool's rows in, forecasts out."""

    kind = "answers"
    shown = ("student", "question", "tags")

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        # Log loss is mixable at a rate that needs no tuning, so both presets use the algorithm.
        super().__init__(
            make_rule(GAME, settings.rule or "aa", settings), tuple(BASELINES), explain
        )

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        return forgetting(self.state, batch, self._forecast), NO_REJECTS

    def _forecast(self, batch: Columns) -> Columns:
        forecasts = self._publish(batch, self._merge(batch))
        if batch["kind"].null_count == size(batch):
            return forecasts | {name: Missing(size(batch), type) for name, type in _LISTS.items()}

        part, asked = np.asarray(batch["part"]), equals(batch["kind"], "chances")
        chance, on_question = forecasts["forecast"], present(batch["question"])
        tag = pc.binary_join(batch["tags"], pa.scalar("", TEXT))
        lists = {
            "chances": gather(part, asked, on_question, question=batch["question"], chance=chance),
            "strengths": gather(part, asked, ~on_question, tag=tag, chance=chance),
        }
        # The head of a wide ask, and a forget, are about no question.
        aimless = asked | equals(batch["kind"], "forget")
        for name in ("forecast", *self._rival_columns):
            forecasts[name] = np.where(aimless, np.nan, forecasts[name])
        if self.explain:
            forecasts["leaders"] = pc.if_else(aimless, None, forecasts["leaders"])
        return take(forecasts, np.flatnonzero(part == 0)) | lists
