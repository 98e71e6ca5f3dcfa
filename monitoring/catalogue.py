"""Every dashboard, as the file that Grafana reads."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from monitoring import beliefs, health, learning

FOLDER = Path(__file__).parent / "dashboards"


def rendered() -> dict[str, str]:
    """The text of each file, by its name."""
    boards = [learning.trades(), learning.answers(), learning.advice()]
    boards += [beliefs.bands(), health.pipeline()]
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {f"{board.uid}.json": encoder.encode(board) + "\n" for board in boards}
