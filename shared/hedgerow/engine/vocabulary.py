"""The spellings of values, which a file, a Python call, HTTP and a topic all accept alike."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "."]
"""What stands for no number, time or word, once it is `folded`."""

TRUTH = dict.fromkeys(["true", "t", "yes", "y"], "1")
TRUTH |= dict.fromkeys(["false", "f", "no", "n"], "0")


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """A domain's own spellings, by field. They are matched against `folded` text."""

    words: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """What each word stands for: one of the field's choices, or a number."""
    separators: Mapping[str, str] = field(default_factory=dict)
    """A pattern for what parts the items of a list that is given as text."""
    cancelled: Mapping[str, str] = field(default_factory=dict)
    """A pattern for the values that say that the event did not stand, so it is not learned."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """Other names of the fields in `cancelled`, with spaces between."""

    def cancelling(self, name: str) -> str | None:
        """The pattern of a field in `cancelled`, whatever the case and punctuation of its name."""
        for role, pattern in self.cancelled.items():
            if _letters(name) in map(_letters, [role, *self.synonyms.get(role, "").split()]):
                return pattern
        return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def folded(word: str) -> str:
    """
    >>> folded(" Call. ")
    'call'
    """
    return unicodedata.normalize("NFKC", word).strip().lower().removesuffix(".")


def are_plain(names: pa.Array) -> bool:
    """Whether they are all ASCII with no spaces, and so normal. Other bytes are negative."""
    return bool(np.frombuffer(names.buffers()[2] or b"", np.int8).min(initial=127) > ord(" "))


def normal_name(name: str) -> str:
    """Names that differ only in outer spaces or Unicode normalisation are one name."""
    return unicodedata.normalize("NFC", name.strip())
