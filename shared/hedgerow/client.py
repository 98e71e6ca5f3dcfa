"""The forecasters' methods, on the live services behind a gateway."""

import math
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from random import uniform
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec
import urllib3

from hedgerow.atomic import replacing
from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import as_events, plain, python_fields, without_blanks
from hedgerow.engine.domain import DROPPED, Domain, dropped_warning, load
from hedgerow.engine.events import CORRECTIONS, TIME, reject_for
from hedgerow.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Event = Mapping[str, Any] | None
Json = dict[str, Any]

BATCH_EVENTS, BATCH_BYTES, BATCH_WIDE_ASKS = 5_000, 4 << 20, 64
"""Within the gateway's limits for one post."""
FIRST_WAIT, LONGEST_WAIT = 0.2, 5.0
_PASSING = (408, 429, 502, 503, 504)


class GatewayError(Exception):
    """`reason` is one of a fixed few. `status` is HTTP's, or None if the request got no error."""

    def __init__(
        self, reason: str, detail: str, status: int | None = None, problems: Iterable[Json] = ()
    ) -> None:
        super().__init__(reason, detail, status)
        self.reason, self.detail, self.status = reason, detail, status
        self.problems = list(problems)
        """For a post of several events, what is wrong with each."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class Rejected(GatewayError, InputError):
    """The event or the ask cannot be used. Sending it again as it is will not help."""


class NotFound(Rejected):
    """Nothing is known of the stream or the book, or the records to follow have expired."""


class Forbidden(GatewayError):
    """The token is missing or wrong, or does not allow the call."""


class Unavailable(GatewayError):
    """No attempt got an answer. The events may or may not have been learned."""


_ERRORS = {401: Forbidden, 403: Forbidden, 404: NotFound, 410: NotFound}


class Replayed(NamedTuple):
    """Each has the column `row`, which is the event's place in the input."""

    forecasts: "pl.DataFrame"
    rejects: "pl.DataFrame"


class Client:
    """A gateway's domains, as `.trades`, `.answers`, `.advice` and `.quotes`.

    A request that fails for a passing cause is sent again, up to `retries` times. Each event has
    an id, so none is learned twice. Threads may share a client.
    """

    def __init__(
        self, url: str, token: str | None = None, *, retries: int = 8, timeout: float = 60
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise InputError("the gateway's URL must begin with http:// or https://")
        if token and not (token.strip().isascii() and token.strip().isprintable()):
            raise InputError("the token must be one line of ASCII")
        self._url, self._retries = url.rstrip("/"), max(0, retries)
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._pool = urllib3.PoolManager(maxsize=16, retries=False, timeout=timeout)

    def __getattr__(self, name: str) -> Any:
        if name not in DOMAINS:
            raise AttributeError(f"a client has no {name!r}; the domains are {', '.join(DOMAINS)}")
        return load(DOMAINS[name].remote)(self, DOMAINS[name])

    @property
    def streams(self) -> "Streams":
        return Streams(self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *DOMAINS]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.clear()

    def program(self, program: str, queries: Iterable[str], **fields: Any) -> Json:
        """Lower and upper expectations from a program in the belief language."""
        ask = {"program": program, "queries": queries, **fields}
        return self.post("programs", _json(ask))

    def follow(self, topic: str, stream: str | None = None, rewind: float = 0) -> Iterator[Json]:
        """A topic's records from this call on, or from `rewind` seconds before it.

        When the connection breaks it resumes, and misses and repeats nothing.
        """
        records = self._follow(topic, {"stream": stream or "", "rewind": str(rewind)})
        next(records)
        return records

    def _follow(self, topic: str, query: dict[str, str]) -> Iterator[Json]:
        """Gives an empty record first, once its place in the topic is fixed."""
        headers = dict(self._headers)
        while True:
            response = self._request(
                "GET", topic, fields=query, headers=headers, preload_content=False
            )
            try:
                for event in _server_sent(response):
                    if "id" not in event:
                        continue
                    is_first, headers["Last-Event-ID"] = "Last-Event-ID" not in headers, event["id"]
                    if is_first or "data" in event:
                        yield {} if is_first else msgspec.json.decode(event["data"])
            except urllib3.exceptions.HTTPError:
                pass
            finally:
                response.close()
            time.sleep(FIRST_WAIT)

    def post(self, path: str, body: bytes, on_retry: str = "") -> Json:
        """The reply to JSON that is posted to /v1/`path`. `on_retry` is added to a retry's URL."""
        response = self._request("POST", path, on_retry, body=body, headers=self._headers)
        return msgspec.json.decode(response.data)

    def _request(
        self, method: str, path: str, on_retry: str = "", once: bool = False, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        url, may_have_arrived = f"{self._url}/v1/{path}", False
        for attempt in range(1 if once else self._retries + 1):
            if attempt:
                time.sleep(min(FIRST_WAIT * 2 ** (attempt - 1), LONGEST_WAIT) * uniform(1, 1.25))
            try:
                response = self._pool.request(method, url + on_retry * may_have_arrived, **options)
                if response.status < 300:
                    return response
                error = _error(response)
            except urllib3.exceptions.HTTPError as cause:
                error = Unavailable("unavailable", f"no reply from the gateway: {cause}")
            if error.status not in (None, *_PASSING):
                break
            may_have_arrived |= error.status not in (408, 429)
        raise error


def _json(fields: Mapping[str, Any]) -> bytes:
    """JSON has no infinity, and null would mean a blank. As text, the gateway refuses it."""
    given = plain(fields)
    body = msgspec.json.encode(given)
    if b"null" not in body:
        return body
    return msgspec.json.encode({n: v if n == "extra" else _spelled(v) for n, v in given.items()})


def _spelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelled(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spelled, value))
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _error(response: urllib3.BaseHTTPResponse) -> GatewayError:
    status = response.status
    try:
        problem = msgspec.json.decode(response.data)
        reason, detail = problem["reason"], problem["detail"]
    except (msgspec.DecodeError, KeyError, TypeError):
        kind = Unavailable if status in _PASSING else _ERRORS.get(status, GatewayError)
        return kind("unexpected reply", f"status {status}, and not from a gateway", status)
    usual = Unavailable if status in _PASSING or status >= 500 else Rejected
    return _ERRORS.get(status, usual)(reason, detail, status, problem.get("problems", ()))


def _server_sent(response: urllib3.BaseHTTPResponse) -> Iterator[dict[str, str]]:
    """The fields of each whole event."""
    rest = b""
    while chunk := response.read1(1 << 20):
        *events, rest = (rest + chunk).split(b"\n\n")
        for event in events:
            yield dict(line.partition(": ")[::2] for line in event.decode().split("\n"))


class Streams:
    """As `hedgerow streams`. `kind` is a domain, such as "answers".

    A change is never sent twice, since the second could undo the events that came between.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    def list(self, kind: str) -> Sequence[Json]:
        """Each live `stream`, with its `events` and `settings`."""
        return msgspec.json.decode(self._request("GET", kind).data)["streams"]

    def save(self, kind: str, stream: str, path: str | Path) -> None:
        """Export a stream as a state file."""
        with replacing(path) as file:
            file.write(self._request("GET", f"{kind}/export", fields={"stream": stream}).data)

    def load(self, kind: str, path: str | Path) -> Sequence[Json]:
        """Import a state file, whose streams replace the live ones of their names."""
        return self._change(f"{kind}/import", Path(path).read_bytes(), "application/octet-stream")

    def reset(self, kind: str, stream: str) -> None:
        """Erase a stream."""
        self._change(f"{kind}/reset", msgspec.json.encode({"stream": stream}))

    def set(self, kind: str, stream: str, **settings: Any) -> Json:
        """Change some of a stream's settings, and give them all. `None` unsets one."""
        body = _json({"stream": stream, "settings": settings})
        return self._change(f"{kind}/set", body)[0]["settings"]

    def _change(self, path: str, body: bytes, type: str = "application/json") -> Sequence[Json]:
        return msgspec.json.decode(self._request("POST", path, type, body=body).data)["streams"]

    def _request(
        self, method: str, path: str, type: str = "application/json", **options: Any
    ) -> urllib3.BaseHTTPResponse:
        options |= {"headers": self._client._headers | {"Content-Type": type}, "timeout": 600}
        return self._client._request(method, f"streams/{path}", once=method == "POST", **options)


class Remote:
    """One domain's live streams. An event is a mapping, keywords, or both."""

    def __init__(self, client: Client, domain: Domain) -> None:
        self._client, self._domain = client, domain

    def predict(self, event: Event = None, /, **fields: Any) -> float | None:
        """The forecast, or None with nobody awake. It ignores any outcome."""
        try:
            return self.explain(event, **fields)["forecast"]
        except NotFound as error:
            if error.reason != "unknown":
                raise
            warnings.warn(error.detail, stacklevel=2)
            return None

    def explain(self, event: Event = None, /, **fields: Any) -> Json:
        """As `predict`, but the whole reply: with the leading experts, baselines and interval."""
        return self.ask("forecast", event, **fields)

    def ask(self, name: str, event: Event = None, /, **fields: Any) -> Json:
        """The reply to one of the domain's asks. It reflects every event acknowledged before."""
        domain = self._domain
        unused = [field for ask in domain.asks if ask.name == name for field in ask.unused]
        given = python_fields(domain, event, fields, ask=True)
        given = {field: value for field, value in given.items() if field not in unused}
        body = self._encoded(given, needs_id=any(field in given for field in domain.holds))
        reply = self._client.post(f"{domain.name}/{name}", body)
        reply = {field: value for field, value in reply.items() if field not in ("offset", "row")}
        return reply | {n: datetime.fromisoformat(reply[n]) for n in self._times() if reply.get(n)}

    def learn(self, event: Event = None, /, **fields: Any) -> float | None:
        """Learn an event with its outcome. Returns the forecast that was made without it."""
        given, outcomes = python_fields(self._domain, event, fields), self._domain.outcomes
        if given.keys().isdisjoint(outcomes):
            raise InputError(f"to learn from an event, give its {' or '.join(outcomes)}")
        return self._send(given)["forecast"]

    def cancel(self, id: Any, **stream: Any) -> None:
        """Unlearn one of a stream's last 10,000 events, as if it had never been sent."""
        for name in stream.keys() - {self._domain.stream}:
            raise InputError(f"`cancel` takes an id and its `{self._domain.stream}`, not `{name}`")
        self._send(stream | {"kind": "cancel", "id": id})

    def amend(self, id: Any, **fields: Any) -> None:
        """Give new values to some fields of one of a stream's last 10,000 events."""
        try:
            self._send(python_fields(self._domain, None, fields) | {"kind": "amend", "id": id})
        except Rejected as error:
            if not error.detail.endswith(DROPPED):
                raise
            warnings.warn(dropped_warning(str(id), error.detail), stacklevel=2)

    def replay(self, source: Any, **options: Any) -> Replayed:
        """Learn a whole log, in batches. `columns` and `assume` are as for `hedgerow.replay`."""
        # These take a while to import, and a live program may never need them.
        import polars as pl

        from hedgerow.files.log import Log, read_log

        forecasts = [pl.DataFrame(schema={"row": pl.Int64})]
        rejects = []
        kind = self._domain.name
        log = source if isinstance(source, Log) else read_log(source, kind=kind, **options)
        for batch in log.events.to_batches(BATCH_EVENTS):
            read = zip(batch["row"].to_pylist(), batch["problem"].to_pylist(), strict=True)
            rows, events = [], []
            for (row, problem), event in zip(read, as_events(batch), strict=True):
                if problem:
                    rejects.append((row, *reject_for(problem)))
                else:
                    rows.append(row)
                    events.append(event)
            for first, receipt in self._in_batches(events, wait=True):
                rejects += [
                    (rows[first + each["index"]], each["reason"], each["detail"])
                    for each in receipt["problems"]
                ]
                replies = zip(rows[first:], receipt["forecasts"], strict=False)
                if taken := [reply | {"row": row} for row, reply in replies if reply]:
                    forecasts.append(pl.DataFrame(taken, infer_schema_length=None))
        frame = pl.concat(forecasts, how="diagonal_relaxed")
        times = pl.col([name for name in self._times() if frame.schema.get(name) == pl.String])
        frame = frame.with_columns(times.str.to_datetime("%+", time_unit="us"))
        columns = {"row": pl.Int64, "reason": pl.String, "detail": pl.String}
        refused = pl.DataFrame(sorted(rejects), columns, orient="row")
        return Replayed(frame.drop("offset", strict=False), refused)

    def post(self, events: Iterable[Mapping[str, Any]]) -> list[Json]:
        """Send events in batches, without waiting for their forecasts.

        Returns the `index`, `reason` and `detail` of each that is sure to be rejected.
        """
        problems, unread = [], Json()
        for first, receipt in self._in_batches(map(without_blanks, events), wait=False):
            problems += [each | {"index": first + each["index"]} for each in receipt["problems"]]
            unread |= receipt.get("unread", {})
        if unread:
            warnings.warn(f"nothing reads the fields {', '.join(unread)}", stacklevel=2)
        return problems

    def _send(self, event: Mapping[str, Any]) -> Json:
        """The reply to one event that changes its stream."""
        ((_, receipt),) = self._in_batches([event], wait=True)
        for problem in receipt["problems"]:
            raise Rejected(problem["reason"], problem["detail"])
        return receipt["forecasts"][0]

    def _in_batches(
        self, events: Iterable[Mapping[str, Any]], wait: bool
    ) -> Iterator[tuple[int, Json]]:
        """The place of each batch's first event, and its receipt. One waits for the one before."""
        first = 0
        # A batch that both cancelled an id and used it again could not be safely sent twice.
        for corrects, run in groupby(events, lambda event: event.get("kind") in CORRECTIONS):
            for batch in self._batches(run, needs_ids=not corrects):
                yield first, self._post(batch, wait)
                first += len(batch)

    def _batches(
        self, events: Iterable[Mapping[str, Any]], needs_ids: bool
    ) -> Iterator[list[bytes]]:
        batch: list[bytes] = []
        size = wide = 0
        for event in events:
            batch.append(self._encoded(event, needs_ids))
            size += len(batch[-1])
            wide += event.get("kind") in self._domain.wide_kinds
            if len(batch) == BATCH_EVENTS or size > BATCH_BYTES or wide == BATCH_WIDE_ASKS:
                yield batch
                batch, size, wide = [], 0, 0
        if batch:
            yield batch

    def _post(self, batch: list[bytes], wait: bool) -> Json:
        body, name = b"[%b]" % b",".join(batch), self._domain.name
        if wait:
            return self._client.post(f"{name}?wait=true", body, on_retry="&retry=true")
        try:
            return self._client.post(name, body)
        except Rejected as error:
            # The gateway refuses a batch with no good event, but the batches after it go on.
            if error.status != 400:
                raise
            alone = {"index": 0, "reason": error.reason, "detail": error.detail}
            return {"problems": error.problems or [alone]}

    def _encoded(self, event: Mapping[str, Any], needs_id: bool) -> bytes:
        if needs_id and event.get("id") is None:
            event = {**event, "id": uuid.uuid4().hex}
        try:
            return _json(event)
        except (TypeError, ValueError) as error:
            raise InputError(f"unusable event: {error}") from error

    def _times(self) -> list[str]:
        return [field.name for field in self._domain.schema if field.type == TIME]
