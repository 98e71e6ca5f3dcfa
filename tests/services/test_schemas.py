import json

import jsonschema
import pytest
from schemas.documents import FOLDER, carried, documents
from tests.services import events

from hedgerow.domains import DOMAINS
from hedgerow_services.runtime.topics import topics


def test_the_files_are_current():
    stored = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    assert stored == documents(), "run `python -m schemas`"


def test_every_topic_that_users_touch_has_a_message_type():
    assert carried().keys() == {name for name, topic in topics().items() if not topic.inner}


def test_every_schema_is_valid_and_every_reference_resolves():
    for path in FOLDER.glob("*.schema.json"):
        jsonschema.Draft202012Validator.check_schema(json.loads(path.read_text()))
    references = []
    text = (FOLDER / "asyncapi.json").read_text()
    document = json.loads(text, object_hook=lambda o: references.append(o.get("$ref")) or o)
    for reference in filter(None, references):
        target = document
        for step in reference.split("/")[1:]:
            assert step in target, reference
            target = target[step]


@pytest.mark.parametrize(
    ("kind", "type"),
    [
        ("trades", DOMAINS["trades"].reply),
        ("answers", DOMAINS["answers"].reply),
        ("advice", DOMAINS["advice"].reply),
    ],
)
def test_the_forecast_types_describe_what_the_stages_give(kind, type):
    sent = events.with_asks(kind)
    for event in sent:
        events.validate(carried()[kind][0], event)
    for forecast in events.embedded(kind, sent):
        forecast |= {"offset": 0, "row": 0}
        events.validate(type, forecast)
        assert forecast.keys() == set(type.__struct_encode_fields__)
