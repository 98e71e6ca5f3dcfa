"""A file as lines of text."""

import codecs
import io
from collections.abc import Iterator
from typing import NamedTuple

import webencodings

from hedgerow.errors import InputError
from hedgerow.logs import limits
from hedgerow.logs.unpacking import PlainFile

BLOCK = limits.MAX_LINE


class Text(NamedTuple):
    file: PlainFile
    encoding: str

    def pieces(self, size: int) -> Iterator[str]:
        """The text, cut anywhere. A byte that is not of the encoding becomes U+FFFD."""
        encoding = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        with self.file.path.open("rb") as stream:
            pieces, _ = webencodings.iter_decode(iter(lambda: stream.read(size), b""), encoding)
            yield from map(newlines.decode, pieces)

    def blocks(self) -> Iterator[str]:
        """The text in runs of whole lines, each of which ends in a newline."""
        rest = ""
        for piece in self.pieces(BLOCK):
            first_end, last_end = piece.find("\n"), piece.rfind("\n")
            if len(rest) + (first_end if first_end >= 0 else len(piece)) > limits.MAX_LINE:
                raise InputError(
                    f"it has a line longer than the limit of {limits.MAX_LINE:,} characters"
                )
            if last_end >= 0:
                yield rest + piece[: last_end + 1]
                rest = ""
            rest += piece[last_end + 1 :]
        if rest:
            yield rest + "\n"

    def lines(self) -> Iterator[str]:
        for block in self.blocks():
            yield from io.StringIO(block)
