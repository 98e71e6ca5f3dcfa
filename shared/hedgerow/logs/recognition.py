"""Finds the layout of a header, or says what the nearest one lacks."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow.logs.layout import Layout, listed, numbered
from hedgerow.logs.layouts import LAYOUTS
from hedgerow.logs.sheet import plain

KINDS = ("trades", "answers", "advice", "quotes")
OUTCOMES = ("price", "correct", "outcome")
"""A log of asks has no such column, and the user says so by choosing none for it."""

_NAMES = frozenset(
    plain(name)
    for layout in LAYOUTS
    for names in (layout.marks, *layout.columns.values())
    for name in names.split()
)


class Match(NamedTuple):
    layout: Layout
    places: dict[str, int]
    lacks: list[str]


def known_names(chosen: Mapping[str, str]) -> Set[str]:
    """The names by which a header is told from a title."""
    return _NAMES | {plain(name) for name in chosen.values() if name}


def recognise(
    names: Sequence[str], kind: str | None, chosen: Mapping[str, str], given: Set[str]
) -> Match:
    """`chosen` maps roles to the user's columns, and `given` are roles that need no column."""
    keys = numbered(names)
    matches = []
    for layout in LAYOUTS:
        if layout.kind in ((kind,) if kind else KINDS) and layout.fits(keys):
            places = layout.places(names, keys, chosen)
            matches.append(Match(layout, places, layout.lacks(places.keys() | given)))
    if not matches:
        raise InputError(f"there is no kind of event {kind!r}, only {', '.join(KINDS)}")
    # Any table with an `outcome` would pass for advice, and a student's number for an expert.
    answers = "question" in keys or any("student" in match.places for match in matches)
    matches = [m for m in matches if chosen.keys() <= m.layout.columns.keys()] or matches
    if answers and any(match.layout.kind == "answers" for match in matches):
        matches = [match for match in matches if match.layout.kind != "advice"]
    for match in matches:
        if not match.lacks:
            _check(match, names, keys, chosen)
            return match
    raise InputError(_what_is_missing(matches, names))


def _check(
    match: Match, names: Sequence[str], keys: Sequence[str], chosen: Mapping[str, str]
) -> None:
    roles = match.layout.columns
    if unknown := sorted(chosen.keys() - roles.keys()):
        raise InputError(
            f"{match.layout.kind} have no field {unknown[0]!r} for --column, "
            f"only {', '.join(roles)}"
        )
    for role, place in match.places.items():
        twin = f"{keys[place]}#2"
        if role not in chosen and twin in keys and keys.index(twin) not in match.places.values():
            raise InputError(
                f"two columns are called {names[place]!r}: add --column {role}={keys[place]} "
                f"for the first or --column '{role}={twin}' for the second"
            )


def _what_is_missing(matches: list[Match], names: Sequence[str]) -> str:
    def likeness(match: Match) -> int:
        """The needs that are met, except for a time, which any log may have."""
        return sum(need not in match.lacks and "time" not in need for need in match.layout.needs)

    nearest = max(matches, key=lambda match: (likeness(match), -len(match.lacks)))
    if not likeness(nearest) and len(matches) > 1:
        return (
            f"its columns ({listed(names)}) are not those of trades (time, expiry, strike, type, "
            "spot or forward, price or iv), answers (student, question, correct), advice (outcome, "
            "and one for each expert) or quotes (strike, type, bid, ask): "
            "name them with --column OURS=THEIRS"
        )
    spoken = [
        [role for role in need.split() if role not in ("symbol", "date", "spot_bid")]
        for need in nearest.lacks
    ]
    first = spoken[0][0]
    can_ask = first in OUTCOMES and nearest.layout.kind != "prices"
    return (
        f"as {nearest.layout.kind} it has no column for "
        f"{', nor for '.join(' or '.join(roles) for roles in spoken)}: "
        f"add --column {first}=NAME with one of {listed(names)}"
    ) + (f", or --column {first}= if every row is an ask" if can_ask else "")
