"""Turning JSON records, Python mappings and users' Arrow batches into a stage's input.

What cannot be understood becomes a row with a `problem`, so that it is rejected in its place.

A field that nothing reads is never silent. An event with no outcome is refused for it, since it may
be the outcome misnamed. Otherwise the event is learned, and the field is counted in `unread`.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, inspect

from hedgerow.domains import DOMAINS
from hedgerow.engine import spellings
from hedgerow.engine.columns import Columns, arrow, to_arrow
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import (
    ADVICE,
    CANCELLED,
    MAX_NAME,
    NUMBER,
    TEXT,
    TIME,
    members_of,
)
from hedgerow.engine.spellings import Faults, Reader
from hedgerow.engine.vocabulary import MISSING, folded
from hedgerow.errors import InputError

Problems = dict[int, str]
"""By row."""
Unread = Counter[str]
"""How many events were accepted with each field that nothing reads."""

SOURCE = "json"
"""A column that may hold the record from which a row with a `problem` was decoded."""
MOST_UNREAD = 20
"""Fields of one event that are named."""
_UNDECODABLE = (ValueError, RecursionError, msgspec.MsgspecError)
_NAME = Annotated[str, Meta(max_length=MAX_NAME)] | int | float
_PANDAS_BLANKS = ("NAType", "NaTType")
_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def decode_json(
    domain: Domain | str, payloads: Sequence[bytes], unread: Unread | None = None
) -> pa.RecordBatch:
    """One row for each JSON record, numbered from 0."""
    decoder = _decoder(domain)
    decode = decoder.known_fields.decode
    events, problems, unknown = [], Problems(), {}
    for row, payload in enumerate(payloads):
        try:
            events.append(decode(payload))
        except _UNDECODABLE:
            event, problem, unknown[row] = decoder.reread(payload)
            events.append(event)
            if problem:
                problems[row] = problem
    batch = decoder.columns(events, problems)
    return to_arrow(decoder.judged(batch, problems, unknown, unread))


def decode_mapping(domain: Domain | str, fields: Mapping[str, object]) -> pa.RecordBatch:
    """One event from Python values, such as datetimes, NumPy numbers and numbers as text."""
    decoder, problems = _decoder(domain), Problems()
    try:
        known = decoder.read_fields(fields, decoder.has_outcome(fields))
        batch = decoder.columns([msgspec.convert(plain(known), decoder.event)], problems)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"unusable event: {error}") from error
    if problems:
        raise InputError(f"malformed: {problems[0]}")
    return to_arrow(batch)


def decode_packed(domain: Domain, count: int, packed: bytes) -> pa.RecordBatch:
    """Events that a stage has kept, as MessagePack maps end to end."""
    decoder, array_of = _decoder(domain), b"\xdd" + count.to_bytes(4)
    events = msgspec.msgpack.decode(array_of + packed, type=list[decoder.event])  # type: ignore[name-defined]
    return to_arrow(decoder.columns(events, Problems()))


def python_fields(
    domain: Domain | str,
    event: Mapping[str, Any] | None,
    keywords: Mapping[str, Any],
    ask: bool = False,
) -> dict[str, Any]:
    """The known fields of a call that takes a mapping, keywords or both, without those left empty.

    With `ask`, any outcome is left out, so that a caller can predict and then learn the same row.
    """
    decoder = _decoder(domain)
    for name in keywords:
        if name not in decoder.fields and not decoder.says_cancelled(name):
            raise InputError(unknown_field(name, decoder.suggested))
    fields = without_blanks({**({} if event is None else event), **keywords})
    has_outcome = decoder.has_outcome(fields)
    if ask:
        fields = {n: v for n, v in fields.items() if n != "kind" and not decoder.says_cancelled(n)}
    fields = decoder.read_fields(fields, has_outcome)
    if ask or not has_outcome:
        return {n: value for n, value in fields.items() if n not in decoder.domain.outcomes}
    return fields


def without_blanks(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not _is_empty(value)}


def plain(fields: Mapping[str, object]) -> dict[str, Any]:
    """Python values as those that JSON has."""
    return msgspec.to_builtins(dict(fields), enc_hook=_plain, str_keys=True)


def conform(
    domain: Domain | str,
    batch: pa.RecordBatch,
    unread: Unread | None = None,
    others: Iterable[str] = (),
) -> pa.RecordBatch:
    """A user's batch with the columns and types of its kind; rows are numbered if they are not.

    `others` names any columns that were left out of the batch, and that every row is taken to have.
    """
    decoder, problems = _decoder(domain), Problems()
    schema, names = decoder.domain.schema, batch.schema.names
    columns: Columns = decoder.blank(len(batch)) | {"row": np.arange(len(batch))}
    for place, name in enumerate(names):
        wanted = schema.field(name).type if name in schema.names else TEXT
        try:
            if name == SOURCE:
                _valid(batch.column(name))
            elif name in schema.names:
                columns[name] = decoder.conformed(name, _valid(batch.column(name)), problems)
            elif decoder.says_cancelled(name):
                for row, value in enumerate(_valid(batch.column(place)).cast(TEXT).to_pylist()):
                    if value and (problem := decoder.cancellation(name, value)):
                        problems[row] = problem
        except (pa.ArrowException, KeyError) as error:
            raise InputError(f"the column {name!r} is not {wanted}: {error}") from error
    if columns["problem"].null_count < len(batch):
        problems |= {row: p for row, p in enumerate(columns["problem"].to_pylist()) if p}
    filled = (n for n, c in zip(names, batch.columns, strict=True) if c.null_count < len(c))
    unknown = [name for name in chain(filled, others) if not reads_column(domain, name)]
    each = dict.fromkeys(range(len(batch)), unknown[:MOST_UNREAD]) if unknown else {}
    columns = decoder.judged(columns, problems, each, unread)
    return pa.RecordBatch.from_arrays(list(map(arrow, columns.values())), schema=schema)


def reads_column(domain: Domain | str, name: str) -> bool:
    decoder = _decoder(domain)
    return name in decoder.columns_read or bool(decoder.says_cancelled(name))


def as_events(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """The rows of a batch that conforms, as the objects that a user would send."""
    filled = [n for n in batch.schema.names if batch[n].null_count < len(batch)]
    names = [name for name in filled if name not in ("row", "problem", SOURCE)]
    events: list[dict[str, Any]] = [{} for _ in range(len(batch))]
    for name in names:
        item = getattr(batch[name].type, "value_type", None)
        is_advice = isinstance(item, pa.StructType)
        for event, value in zip(events, batch[name].to_pylist(), strict=True):
            if value is not None:
                event[name] = {i["expert"]: i["value"] for i in value} if is_advice else value
    return events


def encode_row(batch: pa.RecordBatch, row: int) -> bytes | None:
    """One of `as_events` as a JSON record, unless Python cannot hold its values."""
    try:
        if SOURCE in batch.schema.names and (source := batch[SOURCE][row].as_py()):
            return str(source).encode()
        return msgspec.json.encode(as_events(batch.slice(row, 1))[0], enc_hook=_plain)
    except (ValueError, OverflowError, TypeError, KeyError):
        return None


@lru_cache(maxsize=1024)
def unknown_field(name: str, known: tuple[str, ...]) -> str:
    """
    >>> unknown_field("prise", ("price", "rate")), unknown_field("r", ("price", "rate"))
    ('nothing reads `prise`; did you mean `price`?', 'nothing reads `r`; did you mean `rate`?')
    """
    name = name[:40]
    near = get_close_matches(name.lower(), known, 1)
    near += [other for other in known if name and other.startswith(name.lower())]
    hint = f"did you mean `{near[0]}`?" if near else f"the fields are {', '.join(known)}"
    return f"nothing reads `{name}`; {hint}"


def _decoder(domain: Domain | str) -> "Decoder":
    return _decoder_of(DOMAINS[domain] if isinstance(domain, str) else domain)


class Decoder:
    """What it takes to read one domain's events."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        struct = inspect.type_info(domain.event)
        assert isinstance(struct, inspect.StructType)
        self.fields = {field.name: field for field in struct.fields}
        self.fields["kind"] = inspect.Field(
            "kind", "kind", inspect.LiteralType(domain.kinds), False
        )
        self.suggested = tuple(name for name in self.fields if name != "format")
        self.columns_read = {*self.fields, *domain.schema.names, SOURCE}
        self._words = dict(domain.vocabulary.words)
        spelled: list[Any] = [("format", Literal[1], 1)]
        for name in self.suggested:
            field, members = self.fields[name], members_of(self.fields[name].type)
            if literal := members.get(inspect.LiteralType):
                own = {str(word): str(word) for word in literal.values}
                self._words[name] = own | dict(self._words.get(name, {}))
            # A correction leaves out fields that an event needs, so the stage asks for those.
            spelled.append((name, _any_spelling(field.type) | None, None))
        types = {name: domain.schema.field(name).type for name in self.suggested}
        self._readers = {name: self._reader(name, type) for name, type in types.items()}
        self.event = msgspec.defstruct(domain.event.__name__, spelled, kw_only=True)
        """The domain's event, but with text allowed for any value."""
        strict = msgspec.defstruct("Known", [], bases=(self.event,), forbid_unknown_fields=True)
        self.known_fields = msgspec.json.Decoder(strict)
        self._any_fields = msgspec.json.Decoder(self.event)
        kept = [(name, _NAME | None, None) for name in ("id", domain.stream)]
        self._remains = msgspec.defstruct("Remains", kept)
        self.blank = lru_cache(maxsize=4)(self._blank)
        self.says_cancelled = lru_cache(maxsize=1024)(domain.vocabulary.cancelling)

    def reread(self, payload: bytes) -> tuple[Any, str | None, list[str]]:
        """A record with a fault or an unknown field: its event, its problem and those fields."""
        unknown: list[str] = []
        cancellation = None
        try:
            for name, raw in _raw_fields(payload).items():
                if name in self.fields:
                    continue
                if self.says_cancelled(name):
                    cancellation = cancellation or self.cancellation(name, msgspec.json.decode(raw))
                elif len(unknown) < MOST_UNREAD and bytes(raw) not in (b"null", b'""'):
                    unknown.append(name)
            return self._any_fields.decode(payload), cancellation, unknown
        except _UNDECODABLE as error:
            return self._salvage(payload), cancellation or str(error), unknown

    def _salvage(self, payload: bytes) -> msgspec.Struct:
        """What a reject needs of a malformed record, so that its sender can find it."""
        try:
            remains = msgspec.json.decode(payload, type=self._remains)
        except _UNDECODABLE:
            return self.event()
        return self.event(**msgspec.structs.asdict(remains))

    def cancellation(self, name: str, value: object) -> str | None:
        """The problem of an event, if this field says that it did not stand."""
        if re.fullmatch(self.says_cancelled(name) or "(?!)", word := folded(str(value))):
            cure = 'to take back an event that was learned, send its id with the kind "cancel"'
            return f"{CANCELLED}its `{name[:40]}` is {word[:40]!r}, so it is not learned; {cure}"
        return None

    def has_outcome(self, fields: Mapping[str, Any]) -> bool:
        outcomes = (fields.get(name) for name in self.domain.outcomes)
        return any(
            folded(v) not in MISSING if isinstance(v, str) else v is not None for v in outcomes
        )

    def read_fields(self, fields: Mapping[str, Any], has_outcome: bool) -> dict[str, Any]:
        """The known fields of a Python event. It is refused, or warned of, for any other."""
        for name in (str(name) for name in fields if name not in self.fields):
            if self.says_cancelled(name):
                if problem := self.cancellation(name, fields[name]):
                    raise InputError(problem)
            elif has_outcome:
                warnings.warn(unknown_field(name, self.suggested), stacklevel=4)
            else:
                raise InputError(unknown_field(name, self.suggested))
        return {name: value for name, value in fields.items() if name in self.fields}

    def judged(
        self,
        batch: Columns,
        problems: Problems,
        unknown: Mapping[int, list[str]],
        unread: Unread | None,
    ) -> Columns:
        """The batch with its problems, among them unknown fields in the rows with no outcome."""
        # Its `status` may well say why an event is being cancelled.
        for row in [row for row, problem in problems.items() if problem.startswith(CANCELLED)]:
            if batch["kind"][row].as_py() == "cancel":
                del problems[row]
        if unknown:
            given = [arrow(batch[name]).is_valid() for name in self.domain.outcomes]
            has_outcome = np.any(given, axis=0).tolist()
            accepted: list[str] = []
            for row, names in unknown.items():
                if has_outcome[row] and row not in problems:
                    accepted += names
                elif names and not problems.get(row, "").startswith(CANCELLED):
                    hints = (unknown_field(name, self.suggested) for name in names[:3])
                    problems[row] = "; ".join(filter(None, [problems.get(row), *hints]))
            if unread is not None:
                unread.update(accepted)
        if not problems:
            return batch
        return batch | {"problem": pa.array(map(problems.get, range(len(batch["row"]))), TEXT)}

    def columns(self, events: Sequence[Any], problems: Problems) -> Columns:
        count = len(events)
        batch = self.blank(count) | {"row": np.arange(count)}
        names = self.event.__struct_fields__
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, events)))
        for place, name in enumerate(names):
            values = cells[place :: len(names)]
            if name in self._readers and (any(values) or values.count(None) < count):
                batch[name] = self._column(name, values, problems)
        return batch

    def _blank(self, count: int) -> Columns:
        return {field.name: pa.nulls(count, field.type) for field in self.domain.schema}

    def _column(self, name: str, values: list[Any], problems: Problems) -> Any:
        faults = Faults()
        column = self._readers[name](values, faults)
        for row, fault in faults.items():
            problems.setdefault(row, f"`{name}` {fault}")
        return column

    def _reader(self, name: str, type: pa.DataType) -> Reader:
        words = self._words.get(name, {})
        if type == ADVICE:
            return partial(spellings.read_advice, self._reader(name, NUMBER))
        if pa.types.is_large_list(type):
            separator = self.domain.vocabulary.separators.get(name)
            return partial(spellings.read_lists, self._reader(name, type.value_type), separator)
        if type == NUMBER:
            return partial(spellings.read_numbers, words)
        if name == "extra":
            return spellings.read_objects
        if type == TEXT:
            return partial(spellings.read_words, words) if words else spellings.read_names
        return spellings.read_times if type == TIME else spellings.read_truths

    def conformed(self, name: str, column: pa.Array, problems: Problems) -> Any:
        """One of a user's Arrow columns. Text that stands for something else is read in Python."""
        type = self.domain.schema.field(name).type
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if name not in self._readers or column.null_count == len(column):
            return (
                column.cast(type)
                if column.null_count < len(column)
                else pa.nulls(len(column), type)
            )
        is_text = column.type in (pa.string(), TEXT, pa.string_view())
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if name == "extra" or (is_text and type != TEXT) or (is_number and type == TIME):
            return self._column(name, column.to_pylist(), problems)
        column = column.cast(type, safe=type != TIME)
        if type == TEXT and (words := self._words.get(name)):
            is_canonical = set(column.unique().to_pylist()) <= {None, *words.values()}
            return column if is_canonical else self._column(name, column.to_pylist(), problems)
        return _with_normal_names(column)


_decoder_of: Callable[[Domain], Decoder] = cache(Decoder)


def _any_spelling(field: inspect.Type) -> Any:
    """The JSON values that may stand for a value of this type."""
    members = members_of(field)
    if listed := members.get(inspect.ListType):
        item = _any_spelling(listed.item_type)
        return Annotated[list[item], Meta(max_length=listed.max_length)] | str  # type: ignore[valid-type]
    if {inspect.DictType, inspect.StrType} <= members.keys():
        return dict[str, Any] | str
    if mapped := members.get(inspect.DictType):
        return Annotated[dict[str, float | bool | str | None], Meta(max_length=mapped.max_length)]
    if {inspect.StrType, inspect.IntType} <= members.keys():
        return _NAME
    if inspect.BoolType in members:
        return float | bool | str
    return float | str if members.keys() & {inspect.FloatType, inspect.IntType} else str


def _with_normal_names(column: pa.Array) -> pa.Array:
    if column.type == TEXT:
        return spellings.normal_names(column)
    if pa.types.is_struct(column.type):
        parts = [_with_normal_names(part) for part in column.flatten()]
        return pa.StructArray.from_arrays(parts, fields=list(column.type))
    if pa.types.is_large_list(column.type):
        items = _with_normal_names(column.values)
        return pa.Array.from_buffers(
            column.type, len(column), column.buffers()[:2], offset=column.offset, children=[items]
        )
    return column


def _valid(column: pa.Array) -> pa.Array:
    column.validate(full=True)
    return column.cast(_castable(column.type))


def _castable(type: pa.DataType) -> pa.DataType:
    """Arrow cannot expand a dictionary of string views, which polars makes of a category."""
    if pa.types.is_dictionary(type) and type.value_type == pa.string_view():
        return pa.dictionary(type.index_type, TEXT)
    if pa.types.is_large_list(type):
        return pa.large_list(_castable(type.value_type))
    if pa.types.is_struct(type):
        return pa.struct([(field.name, _castable(field.type)) for field in type])
    return type


def _is_empty(value: Any) -> bool:
    """Whether this is how a row from pandas or the `csv` module leaves a field empty."""
    if isinstance(value, float | str):
        return value != value or value == ""
    return value is None or type(value).__name__ in _PANDAS_BLANKS


def _plain(value: object) -> object:
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a number, text or time")
