"""The lower and upper bounds of standing queries on live books."""

from grafana_foundation_sdk.models.dashboard import Dashboard, DynamicConfigValue

from monitoring.parts import board, choice, lines

STREAM = 'run="live", stream="$stream"'
BOOK = f'{STREAM}, expiry="$expiry"'
BAND = f'{BOOK}, query="$query"'


def bands() -> Dashboard:
    choices = [
        choice("stream", 'hedgerow_belief_lower{run="live"}'),
        choice("expiry", f"hedgerow_belief_lower{{{STREAM}}}"),
        choice("query", f"hedgerow_belief_lower{{{BOOK}}}"),
    ]
    shading = [
        DynamicConfigValue("custom.fillBelowTo", "lower"),
        DynamicConfigValue("custom.fillOpacity", 30),
    ]
    chosen = lines(
        "Belief band",
        "Every distribution that agrees with the quotes gives a value in this band.",
        {"upper": _upper(BAND), "lower": _lower(BAND)},
    ).override_by_name("upper", shading)
    book = lines(
        "Every query on this book",
        "A side with no finite bound, or a book with a sure loss, leaves a gap.",
        {"{{query}} upper": _upper(BOOK), "{{query}} lower": _lower(BOOK)},
    )
    widths = lines(
        "Width of each band",
        "What the quotes leave undecided: the upper bound less the lower.",
        {"{{expiry}} {{query}}": f"{_upper(STREAM)} - {_lower(STREAM)}"},
    )
    held = lines(
        "Books and standing queries",
        "For this underlying.",
        {name: f"sum(hedgerow_{name}{{{STREAM}}})" for name in ("books", "watches")},
    )
    return board("beliefs", "beliefs", choices, [chosen, book, widths, held])


def _upper(labels: str) -> str:
    return f"max by (expiry, query) (hedgerow_belief_upper{{{labels}}})"


def _lower(labels: str) -> str:
    return f"min by (expiry, query) (hedgerow_belief_lower{{{labels}}})"
