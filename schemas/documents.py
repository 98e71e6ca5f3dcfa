"""A JSON Schema for each message, and an AsyncAPI document for the topics, from the types."""

import json
import re
from importlib.metadata import version
from pathlib import Path

import msgspec

from hedgerow.domains import DOMAINS
from hedgerow.dpp.messages import Program
from hedgerow.engine import replies
from hedgerow.engine.domain import load
from hedgerow.engine.events import Correction
from hedgerow_services.runtime.commands import StreamCommand, StreamReply
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import FORMAT
from hedgerow_services.runtime.topics import topics

FOLDER = Path(__file__).parent

HEADERS = {
    "type": "object",
    "properties": {
        "hedgerow-format": {"const": FORMAT.decode(), "description": "Optional on input."},
        "hedgerow-run": {"type": "string", "description": "Absent from live records."},
        "hedgerow-control": {"enum": ["open", "close", "command", "piece"]},
    },
}
ARROW = {
    "summary": "Events as an Arrow IPC stream, with a column for each field",
    "contentType": "application/vnd.apache.arrow.stream",
}


def carried():
    """The types of the JSON records on each topic."""
    found = {}
    for domain in DOMAINS.values():
        closing = [replies.Closed] if domain.replayable else []
        others = [Correction, replies.Opening] if domain.replayable else []
        found[domain.topics[0]] = [domain.event, *others, *closing, StreamCommand]
        found[domain.topics[-1]] = [load(domain.reply), *closing]
    return found | {"programs": [Program], "rejects": [replies.Reject], "streams": [StreamReply]}


def _types():
    return list(dict.fromkeys(type for types in carried().values() for type in types))


def documents():
    """The text of each file, by its name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    found = {file_name(type): dialect | msgspec.json.schema(type) for type in _types()}
    found["asyncapi.json"] = asyncapi()
    return {name: json.dumps(document, indent=2) + "\n" for name, document in found.items()}


def file_name(type):
    return re.sub("(?<=.)(?=[A-Z])", "-", type.__name__).lower() + ".schema.json"


def asyncapi():
    payloads, components = msgspec.json.schema_components(
        _types(), ref_template="#/components/schemas/{name}"
    )
    kinds = {type.__name__: {"payload": p} for type, p in zip(_types(), payloads, strict=True)}
    headers = {"headers": {"$ref": "#/components/schemas/Headers"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Hedgerow", "version": version("hedgerow")},
        "defaultContentType": "application/json",
        "channels": {name: _channel(name) for name in topics()},
        "operations": dict(operation for name in topics() for operation in _operations(name)),
        "components": {
            "messages": {name: kind | headers for name, kind in (kinds | {"Batch": ARROW}).items()},
            "schemas": components | {"Headers": HEADERS},
        },
    }


def _channel(topic):
    names = [type.__name__ for type in carried().get(topic, [])]
    names += ["Batch"] if topics()[topic].inner or topic in DOMAINS else []
    return {
        "address": Config().topic(topic),
        "summary": topics()[topic].summary,
        "messages": {name: {"$ref": f"#/components/messages/{name}"} for name in names},
    }


def _operations(topic):
    """What the services, taken as one application, do with the topic."""
    actions = {"receive": topics()[topic].reader, "send": topic not in DOMAINS}
    for action in filter(actions.get, actions):
        yield f"{action}-{topic}", {"action": action, "channel": {"$ref": f"#/channels/{topic}"}}
