from types import SimpleNamespace

import pyarrow as pa

from hedgerow_services import iv
from hedgerow_services.runtime.hosting.reading import MAX_BATCH_SMILES, input_batches
from hedgerow_services.runtime.records import PLAIN, write_arrow


def test_a_batch_with_too_many_smiles_is_refused_before_they_are_spread():
    records = [
        SimpleNamespace(offset=offset, value=value)
        for offset, count in enumerate([MAX_BATCH_SMILES + 1, MAX_BATCH_SMILES])
        for _, value in write_arrow(pa.record_batch({"kind": ["smile"] * count}))
    ]
    reasons = []
    outbox = SimpleNamespace(reject=lambda tags, row, reason, detail: reasons.append((row, reason)))
    batches = list(input_batches(iv.SERVICE.routes[0], records, PLAIN, outbox))
    assert [len(batch) for batch in batches] == [MAX_BATCH_SMILES]
    assert reasons == [(0, "too large")]
