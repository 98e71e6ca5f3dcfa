"""The report on a replay."""

from pathlib import Path

from hedgerow.replaying import Replay
from hedgerow.reports import overview
from hedgerow.reports.answers import answer_sections
from hedgerow.reports.experts import expert_sections
from hedgerow.reports.history import History
from hedgerow.reports.page import write_page
from hedgerow.reports.trades import trade_sections

_PARTICULAR = {"trades": trade_sections, "answers": answer_sections, "advice": lambda _: ()}


def write_report(replay: Replay, history: History, path: str | Path) -> None:
    """`history` must have watched the replay."""
    result, sections = "No event was scored.", []
    if replay.summary["scored"]:
        scores = overview.scores(replay)
        result = overview.sentence(replay, scores)
        sections = [
            overview.against_baselines(replay, scores),
            *_PARTICULAR[replay.log.kind](replay),
            *expert_sections(replay, history),
        ]
    write_page(path, _title(replay), result, [*sections, overview.rejects(replay)])


def _title(replay: Replay) -> str:
    # Without their folders, since a report is passed around.
    files = ", ".join(Path(origin.name).name for origin in replay.log.origins)
    settings = {"preset": replay.pipeline.settings.preset} | replay.pipeline.settings.named()
    return f"Replay of {files} ({', '.join(f'{name}={value}' for name, value in settings.items())})"
