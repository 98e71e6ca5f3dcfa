import asyncio
import json

import pytest
from tests.dpp.checks import TABLE_1
from tests.services.deployment import samples

from hedgerow import dpp
from hedgerow_services.dpp import Solvers

MARKOV = {"id": "markov", "program": "var x >= 0\nE(x) = 1", "queries": ["P(x >= 4)"]}
# Fourteen coins, and far more queries than the time limit allows.
SLOW = {
    "id": "slow",
    "program": "".join(f"var x{i} in {{0, 1}}\nE(x{i}) = 1/{i + 2}\n" for i in range(14)),
    "queries": ["P({} > 3)".format(" + ".join(f"x{i}" for i in range(14)))] * 500,
}


def ask(id, query="P(S > 2540)", kind="belief"):
    return {"kind": kind, "id": id, "underlying": "SPX", "queries": [query]}


def bounds(record):
    return record["answers"][0]["lower"], record["answers"][0]["upper"]


def test_books_watches_and_programs_survive_a_crash(deploy):
    deployment = deploy().serve("dpp")
    quotes = [
        quote._asdict() | {"underlying": "SPX", "id": number}
        for number, quote in enumerate(dpp.read_chain(TABLE_1).quotes)
    ]
    asks = [ask("once"), ask("standing", "E(max(S - 2540, 0))", "watch"), ask("square", "E(S^2)")]
    deployment.send("quotes", [*quotes, *asks, {"underlying": "SPX", "id": "bad"}], "SPX")
    deployment.send("programs", [MARKOV, b"not json"], "key")

    beliefs = {record["id"]: record for record in deployment.read("beliefs", at_least=4)}
    assert bounds(beliefs["once"]) == pytest.approx((0.46, 0.64))
    assert bounds(beliefs["markov"]) == (0, 0.25)
    assert beliefs["square"]["answers"][0]["status"] == "unbounded"
    assert beliefs["square"]["book"]["last_id"] == "21"
    reasons = sorted(reject["reason"] for reject in deployment.read("rejects", at_least=2))
    assert reasons == ["malformed", "missing value"]
    service = deployment.services["dpp"]
    assert samples(service, "hedgerow_belief_upper", query="P(S > 2540)") == [pytest.approx(0.64)]

    deployment.services.pop("dpp").kill()
    moved = {"underlying": "SPX", "strike": 2540, "type": "call", "bid": 16, "ask": 16.125}
    deployment.send("quotes", [quotes[0], moved], "SPX")
    deployment.serve("dpp")
    assert deployment.read("rejects", at_least=3)
    standing = [r for r in deployment.read("beliefs", at_least=5) if r["id"] == "standing"]
    assert [record["book"]["version"] for record in standing] == [22, 23]
    assert bounds(standing[1]) == (16, 16.125)

    deployment.send("programs", [SLOW, MARKOV | {"id": "quick"}], "key")
    deployment.send("quotes", [ask("meanwhile")], "SPX")
    answered = {record["id"] for record in deployment.read("beliefs", at_least=7)}
    assert {"quick", "meanwhile"} <= answered
    assert "slow" not in answered
    deployment.stop()


@pytest.mark.parametrize(("seconds", "grace"), [(0.2, 60), (60, -59.8)], ids=["itself", "killed"])
def test_a_solve_ends_at_its_time_limit(seconds, grace):
    answer = Solvers(seconds=seconds, grace=grace).answer(json.dumps(SLOW).encode())
    belief = json.loads(asyncio.run(answer))
    assert (belief["id"], belief["status"]) == ("slow", "refused")
    assert "time limit" in belief["error"]


def test_a_light_program_does_not_wait_for_sixteen_heavy_ones():
    async def race():
        solvers = Solvers(seconds=600)
        heavy = [asyncio.create_task(solvers.answer(json.dumps(SLOW).encode())) for _ in range(16)]
        await asyncio.sleep(0)
        belief = await asyncio.wait_for(solvers.answer(json.dumps(MARKOV).encode()), 300)
        assert all(task.cancel() for task in heavy)
        return json.loads(belief)

    assert asyncio.run(race())["answers"][0]["upper"] == pytest.approx(0.25)
