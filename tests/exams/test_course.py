import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tests.exams.experts.courses import draw
from tests.stages import logs

import hedgerow
from hedgerow.exams.events import PAGE_ROWS
from hedgerow.exams.remote import RemoteAnswers
from hedgerow.simulation import simulate_answers

LOG = simulate_answers(20_000, questions=1000)
pytestmark = pytest.mark.filterwarnings("error:unknown")


@pytest.fixture(scope="module")
def school():
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(LOG)
    return forecaster


def rasch_course(students, questions, flipped=()):
    """Everyone answers every question, in an order of their own."""
    random = np.random.default_rng(0)
    ability, difficulty = 1.2 * random.normal(size=students), random.normal(size=questions)
    student = np.repeat(np.arange(students), questions)
    question = np.concatenate([random.permutation(questions) for _ in range(students)])
    correct = draw(ability[student] - difficulty[question])[0] ^ np.isin(question, flipped)
    log = {"student": student, "question": question, "tags": question % 4, "correct": correct}
    return pl.DataFrame(log), difficulty


def test_the_class_table_has_every_student_and_tag(school):
    table = school.mastery()
    assert table.columns == ["student", "tag", "mastery", "low", "high", "answers"]
    assert len(table) == LOG["student"].n_unique() * 20
    assert table["answers"].sum() == LOG["tags"].list.len().sum()
    assert table["student"].unique(maintain_order=True)[:3].to_list() == ["s0", "s1", "s2"]
    assert (
        table.select((pl.col("low") < pl.col("mastery")) & (pl.col("mastery") < pl.col("high")))
        .to_series()
        .all()
    )
    own = table.filter(student="s5")
    assert school.strengths("s5", own["tag"]) == dict(own.select("tag", "mastery").rows())
    assert isinstance(school.mastery(pd.Series(["s5"])), pd.DataFrame)
    assert len(school.mastery([])) == 0


def test_pages_add_up_to_the_table(school):
    assert len(school.mastery()) > 2 * PAGE_ROWS
    for kind in ("mastery", "questions"):
        assert RemoteAnswers._table(school, kind).equals(school._table(kind))


def test_a_student_who_joins_between_pages_repeats_no_row(monkeypatch):
    def reply(kind, fields):
        if fields["skip"] and newcomers:
            course.learn(student=newcomers.pop(), question=0, tags=[0], correct=1)
        return type(course)._reply(course, kind, fields)

    course, newcomers = hedgerow.ExamForecaster(), ["!first"]
    course.replay(rasch_course(PAGE_ROWS // 3, 4)[0])
    monkeypatch.setattr(course, "_reply", reply)
    assert RemoteAnswers._table(course, "mastery").equals(course._table("mastery"))
    assert not newcomers
    newcomers += [f"!{n}" for n in range(9)]
    with pytest.warns(UserWarning, match="kept changing size"):
        RemoteAnswers._table(course, "mastery")


def test_an_unknown_name_never_passes_for_a_known_one(school):
    with pytest.warns(UserWarning, match="unknown tag 't1 1'"):
        assert school.strengths("s1", ["t1 1"]) == {"t1 1": None}
    with pytest.warns(UserWarning, match="unknown student 'z1'"):
        assert school.mastery("z1", "t1").row(0) == ("z1", "t1", None, None, None, 0)
    with pytest.warns(UserWarning, match="unknown course 'nope', student 's1', tag 't1'"):
        assert school.strengths("s1", ["t1"], course="nope") == {"t1": None}
    for ask, unknown in [
        (lambda: school.mastery(course="nope"), "course"),
        (lambda: school.questions(course="nope"), "course"),
        (lambda: school.questions(["zz"]), "question 'zz'"),
        (lambda: school.chances("z1", ["q1"]), "student"),
        (lambda: school.test("s1", ["q1", "zz"]), "question 'zz'"),
        (lambda: school.recommend("z1"), "student"),
        (lambda: school.recommend("s1", tags=["zz"]), "tag 'zz'"),
        (lambda: school.export("z1"), "student"),
        (lambda: school.forget("z1"), "student 'z1'"),
        (lambda: school.forget("s1", course="nope"), "course 'nope'"),
    ]:
        with pytest.warns(UserWarning, match=f"unknown {unknown}"):
            ask()


@pytest.mark.filterwarnings("error")
def test_a_course_with_no_tags_says_why_its_tables_are_empty():
    forecaster = hedgerow.ExamForecaster()
    forecaster.learn(student="a", question="q", correct=1)
    for ask in (forecaster.mastery, lambda: forecaster.recommend("a", weakest=2)):
        with pytest.warns(UserWarning, match="^the course has no tags"):
            assert len(ask()) == 0
    assert len(forecaster.recommend("a")) == 1
    assert forecaster.export("a")["mastery"] == []


def test_a_recommendation_is_as_near_to_the_target_as_any_in_the_bank(school):
    bank = school.questions()["question"].to_list()
    chances = school.chances("s1", bank[:500]) | school.chances("s1", bank[500:])
    for target in (0.5, 0.85):
        chosen = school.recommend("s1", target, count=5)
        nearest = sorted(chances, key=lambda question: abs(chances[question] - target))[:5]
        assert chosen.rows() == [(question, chances[question]) for question in nearest]


def test_a_recommendation_keeps_within_tags_or_questions(school):
    def tags_of(chosen):
        return school.questions(chosen["question"])["tags"].to_list()

    assert all(
        {"t3", "t4"} & set(tags) for tags in tags_of(school.recommend("s1", tags=["t3", "t4"]))
    )
    weakest = school.mastery("s1").filter(pl.col("answers") > 0).sort("mastery")["tag"][0]
    chosen = tags_of(school.recommend("s1", weakest=True))
    assert len(chosen) == 10
    assert all(weakest in tags for tags in chosen)
    assert set(school.recommend("s1", questions=["q1", "q2"])["question"]) == {"q1", "q2"}


def test_a_test_gives_the_distribution_of_its_score(school):
    questions = [f"q{k}" for k in range(30)]
    test = school.test("s1", questions)
    assert list(test.chances) == questions
    assert test.score == pytest.approx(np.mean(list(test.chances.values())))
    assert sum(test.distribution) == pytest.approx(1)
    assert np.arange(31) @ test.distribution / 30 == pytest.approx(test.score, abs=0.005)
    assert sum(test.distribution[round(30 * test.low) : round(30 * test.high) + 1]) >= 0.9
    assert school.test("s1", questions[::-1]).chances == test.chances


def test_difficulties_are_recovered_and_wrong_keys_pointed_out():
    log, difficulty = rasch_course(200, 40, flipped=[7, 21])
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(log)
    table = forecaster.questions().with_columns(true=difficulty)
    assert table.filter("suspect")["question"].to_list() == ["7", "21"]
    sound = table.filter(~pl.col("suspect"))
    assert (sound["difficulty"] - sound["true"]).abs().mean() < 0.25
    assert sound.select(pl.col("true").is_between("low", "high").mean()).item() > 0.75
    assert (table["answers"] == 200).all()


@pytest.mark.parametrize(
    ("length", "flipped"),
    [(20, []), (20, [0]), (20, [1]), (20, [6]), (20, [7]), (20, [0, 1]), (4, [0])],
    ids=str,
)
def test_a_wrong_key_is_found_wherever_it_comes_in_a_fixed_order(length, flipped):
    ability = 1.3 * np.random.default_rng(1).normal(size=200)
    student, question = np.indices((200, length)).reshape(2, -1)
    correct = draw(ability[student])[0] ^ np.isin(question, flipped)
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(pl.DataFrame({"student": student, "question": question, "correct": correct}))
    assert forecaster.questions().filter("suspect")["question"].cast(int).to_list() == flipped


def test_regrading_clears_a_suspect_key():
    log, _ = rasch_course(100, 30, flipped=[7])
    log, forecaster = log.with_row_index("id"), hedgerow.ExamForecaster()
    forecaster.replay(log)
    assert forecaster.questions([7])["suspect"][0]
    for id, correct in log.filter(question=7).select("id", "correct").rows():
        forecaster.amend(id, correct=not correct)
    assert forecaster.questions([7])["discrimination"][0] > 0.2


def test_a_described_question_is_in_the_bank_before_its_first_answer():
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(LOG[:5000])
    forecaster.describe("hard", ["t1", "proofs"], 2.0)
    forecaster.describe("easy", ["t1", "proofs"], -2.0)
    table = forecaster.questions(tags=["proofs"])
    assert table["difficulty"].to_list() == pytest.approx([-2, 2], abs=1e-5)
    assert table.select("tags", "answers").row(0) == (["t1", "proofs"], 0)
    student = LOG["student"][0]
    for chances in (
        forecaster.chances(student, table["question"]),
        forecaster.test(student, table["question"]).chances,
    ):
        assert chances["easy"] > chances["hard"] + 0.4
    assert forecaster.recommend(student, 0.95, 1, ["proofs"])["question"][0] == "easy"
    # An answer need not repeat the tags, and the answers soon outweigh the author.
    for k in range(60):
        forecaster.learn(student=f"new {k}", question="hard", correct=1)
    assert forecaster.mastery("new 0", "proofs")["answers"][0] == 1
    assert forecaster.questions("hard")["difficulty"][0] < 0


@pytest.mark.parametrize("by_describing", [True, False])
def test_a_retagged_question_is_forecast_by_its_new_tags(by_describing):
    forecaster = hedgerow.ExamForecaster()
    for k in range(60):
        forecaster.learn(
            student="a", question=k % 20, tags=[["sums", "roots"][k % 2]], correct=k % 2
        )
    before = forecaster.questions([0])["difficulty"][0]
    if by_describing:
        forecaster.describe(0, ["roots"])
    else:
        forecaster.learn(student="b", question=0, tags=["roots"], correct=0)
    chance = forecaster.predict(student="a", question=0, tags=["roots"])
    assert (
        forecaster.chances("a", [0])["0"] == forecaster.predict(student="a", question=0) == chance
    )
    assert forecaster.questions([0])["tags"][0].to_list() == ["roots"]
    assert forecaster.questions([0])["difficulty"][0] == pytest.approx(before, abs=0.3)


def test_a_log_may_describe_its_questions_but_its_own_kinds_stay_its_own():
    log = {"student": [None, "a", "a"], "question": "q", "correct": [None, 7, 1], "difficulty": 1.0}
    log = pl.DataFrame(log).with_columns(tags=pl.Series([["t"], None, None]))
    described = hedgerow.replay(
        log.with_columns(
            kind=pl.Series(["describe", None, None]), difficulty=pl.Series([1.0, None, None])
        )
    )
    assert described.forecasts["tags"].to_list() == [["t"], ["t"]]
    assert described.forecasts["forecast"][1] < 0.45
    own = hedgerow.replay(log[2:].with_columns(kind=pl.lit("test"), difficulty=pl.lit("hard")))
    assert own.summary["scored"] == 1
    assert "difficulty" in own.log.note


def test_an_export_holds_all_of_one_student_and_nothing_of_another():
    forecaster = hedgerow.ExamForecaster()
    for student, question in [("ann", "q1"), ("ann", "q2"), ("bob", "q3")]:
        forecaster.learn(id=question, student=student, question=question, tags=["sums"], correct=1)
    held = forecaster.export("ann")
    assert [(row["tag"], row["answers"]) for row in held["mastery"]] == [("sums", 2)]
    assert [event["question"] for event in held["records"]["history"]] == ["q1", "q2"]
    assert {each["about"] for each in held["records"]["tracer-student-questions"]} == {"q1", "q2"}
    assert not any(name in json.dumps(held) for name in ("bob", "q3"))
    forecaster.forget("ann")
    assert forecaster.mastery()["student"].to_list() == ["bob"]
    with pytest.warns(UserWarning, match="unknown student"):
        assert forecaster.export("ann")["records"] == {}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: f.recommend("s1", target=70), "`target` is 70, not from 0 to 1"),
        (lambda f: f.recommend("s1", count=0), "`count` is 0"),
        (lambda f: f.recommend("s1", weakset=1), "did you mean `weakest`"),
        (lambda f: f.test("s1", []), "`questions` is missing"),
        (lambda f: f.describe("q", difficulty=70), "`difficulty` is 70"),
        (lambda f: f.describe(None, ["t"]), "`question` is missing"),
        (lambda f: f.describe("q", student="s1"), "has no `student`"),
        (lambda f: f.mastery(target=0.5), "has no `target`"),
        (lambda f: f.test("s1", ["q1"], tags=["t1"]), "has no `tags`"),
        (lambda f: f.test("s1", ["q1"], skip=1), "has no `skip`"),
        (lambda f: f.mastery(questions=["q1"]), "has no `questions`"),
        (lambda f: f.describe("q", questions=["q1"]), "has no `questions`"),
        (lambda f: f.questions(question="q1"), "has no `question`"),
        (lambda f: f.recommend("s1", question="q1"), "has no `question`"),
        (lambda f: f.predict(student="s1", question="q1", difficulty=1), "has no `difficulty`"),
    ],
)
def test_a_bad_query_names_its_cause(school, call, cause):
    with pytest.raises(hedgerow.InputError, match=cause):
        call(school)


def test_queries_between_services_get_what_one_loop_gives():
    asked = {"course": "A", "student": "s1"}
    queries = [
        asked | {"kind": "recommend", "count": 3},
        asked | {"kind": "test", "questions": ["q1", "new"]},
        asked | {"kind": "export"},
        {"course": "A", "kind": "describe", "question": "q1", "tags": ["t9"], "difficulty": 1},
        {"course": "A", "kind": "mastery"},
        {"course": "A", "kind": "questions", "skip": 2},
    ]
    events = logs.make("answers", 1, 200)
    rows = batch = logs.batch("answers", [*events[:150], *queries, *events[150:]])
    for stage in logs.pipeline("answers").stages:
        rows = stage.process(rows).rows
    assert rows.equals(logs.pipeline("answers").process(batch).rows)
    results = [result for result in rows["result"].to_pylist() if result]
    assert len(results) == 5
    assert results[1]["unknown"] == [{"field": "question", "name": "new"}]
    assert len(results[4]["questions"]) == results[4]["rows"] - 2


def test_state_of_format_1_knows_its_students_tags(tmp_path):
    stored = Path(__file__).parents[1] / "engine/formats/1/answers-default.state.gz"
    (tmp_path / "state").write_bytes(gzip.decompress(stored.read_bytes()))
    forecaster = hedgerow.ExamForecaster.load(tmp_path / "state")
    events = [e for e in logs.make("answers", 0, 40) if e.get("tags") and e["correct"] == 1]
    last = {name: events[-1][name] for name in ("course", "student", "question", "tags")}
    ask = {"students": last["student"], "tags": last["tags"], "course": last["course"]}
    before = forecaster.mastery(**ask)
    assert (before["answers"] > 0).all()
    forecaster.learn(last, correct=1)
    assert (forecaster.mastery(**ask)["mastery"] > before["mastery"]).all()
    assert last["student"] in forecaster.mastery(course=last["course"])["student"]


def test_the_command_answers_from_a_state_file(cli, tmp_path, school):
    school.save(tmp_path / "state")

    def run(*words):
        return cli("course", words[0], "state", *words[1:], cwd=tmp_path, check=True)

    done = run("mastery", "--student", "s1", "--student", "z1", "--out", "m.parquet")
    assert done.stderr == "hedgerow: unknown student 'z1'\n"
    assert pl.read_parquet(tmp_path / "m.parquet").drop_nulls().equals(school.mastery("s1"))
    assert (
        json.loads(run("test", "s1", "q1", "q2").stdout)["score"]
        == school.test("s1", ["q1", "q2"]).score
    )
    run("describe", "fresh", "--tag", "proofs", "--difficulty", "-1")
    assert "fresh" in run("recommend", "s1", "--tag", "proofs").stdout


def test_the_paper_preset_has_strengths_but_no_mastery():
    forecaster = hedgerow.ExamForecaster("paper", counts="tag")
    forecaster.learn(id=1, student="a", question="q", tags=["t"], correct=1)
    chance = forecaster.predict(student="a", question="new", tags=["t"])
    assert forecaster.strengths("a", ["t"]) == {"t": chance}
    assert forecaster.export("a")["records"]["history"][0]["question"] == "q"
    with pytest.raises(hedgerow.InputError, match="needs the `default` preset"):
        forecaster.mastery()


def test_a_client_refuses_a_field_that_its_query_does_not_read(monkeypatch):
    answers = hedgerow.Client("http://127.0.0.1").answers
    monkeypatch.setattr(type(answers), "ask", lambda *_, **__: pytest.fail("it was sent"))
    with pytest.raises(hedgerow.InputError, match="has no `tags`"):
        answers.test("s1", ["q1"], tags=["t1"])
