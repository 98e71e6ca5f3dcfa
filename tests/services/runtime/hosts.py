"""A processor and its records, with no server."""

import json
from types import SimpleNamespace

import pyarrow as pa

from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.hosting.processor import Processor
from hedgerow_services.runtime.records import PLAIN
from hedgerow_services.runtime.service import route


def processor(source, **options):
    return Processor(route(source), load_config({}, **options), partition=0, partitions=1)


def records(values, tags=PLAIN, timestamp=0):
    encoded = [v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values]
    return [
        SimpleNamespace(offset=n, timestamp=timestamp, key=None, value=v, headers=tags.headers())
        for n, v in enumerate(encoded)
    ]


def commits(host, waiting, **options):
    """The outbox of each commit that it takes to get through the records."""
    while waiting:
        outbox = host.process(waiting, **options)
        waiting = [record for record in waiting if record.offset > outbox.last_offset]
        yield outbox


def onward(*outboxes):
    outputs = [p for outbox in outboxes for p in outbox.outputs if p.topic != "rejects"]
    found = [record for output in outputs for record in records(output.values, output.tags)]
    for offset, record in enumerate(found):
        record.offset = offset
    return found


def rejects(*outboxes):
    return [json.loads(p.values[0]) for o in outboxes for p in o.outputs if p.topic == "rejects"]


def arrow(columns, times=1, **options):
    """An Arrow stream, as a user's own code might write it."""
    sink, batch = pa.BufferOutputStream(), pa.record_batch(columns)
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for _ in range(times):
            writer.write_batch(batch)
    return sink.getvalue().to_pybytes()
