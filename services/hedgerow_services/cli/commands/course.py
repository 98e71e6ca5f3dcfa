"""`hedgerow course`: what a state file knows of a course's students and questions."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.atomic import check_destinations, locked

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.exams.forecaster import ExamForecaster

course = typer.Typer(no_args_is_help=True)

State = Annotated[Path, typer.Argument(metavar="STATE", help="From `hedgerow replay --state`.")]
Course = Annotated[str | None, typer.Option(help="If the log named its courses.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="It may be repeated.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file.")]


def register(app: typer.Typer) -> None:
    app.add_typer(course, name="course", help="Ask about the students and questions in a state.")


@course.command()
def mastery(
    state: State,
    students: Annotated[
        list[str] | None, typer.Option("--student", help="By default, all.")
    ] = None,
    tags: Tags = None,
    time: Annotated[str | None, typer.Option(help="As of this later time.")] = None,
    course: Course = None,
    out: Out = None,
) -> None:
    """Each student's mastery of each tag."""
    with _opened(state, out) as forecaster:
        _show(forecaster.mastery(students, tags, time=time, course=course), out)


@course.command()
def questions(state: State, tags: Tags = None, course: Course = None, out: Out = None) -> None:
    """Each question's difficulty, and whether its key is suspect."""
    with _opened(state, out) as forecaster:
        _show(forecaster.questions(tags=tags, course=course), out)


@course.command("test")
def assess(state: State, student: str, questions: list[str], course: Course = None) -> None:
    """How a student would do on some questions, with no feedback in between."""
    with _opened(state) as forecaster:
        _print_json(forecaster.test(student, questions, course=course)._asdict())


@course.command()
def recommend(
    state: State,
    student: str,
    target: Annotated[float, typer.Option(help="The chance of a right answer.")] = 0.7,
    count: int = 10,
    tags: Tags = None,
    weakest: Annotated[int, typer.Option(help="Only within so many of the weakest tags.")] = 0,
    course: Course = None,
    out: Out = None,
) -> None:
    """The questions on which a student's chance is nearest to a target."""
    with _opened(state, out) as forecaster:
        chosen = forecaster.recommend(student, target, count, tags, weakest=weakest, course=course)
        _show(chosen, out)


@course.command()
def describe(
    state: State,
    question: str,
    tags: Tags = None,
    difficulty: Annotated[
        float | None, typer.Option(help="The log odds that an average student fails it.")
    ] = None,
    course: Course = None,
) -> None:
    """Add a question to the bank, or retag it."""
    from hedgerow import ExamForecaster

    with locked(state):
        forecaster = ExamForecaster.load(state) if state.exists() else ExamForecaster()
        forecaster.describe(question, tags, difficulty, course=course)
        forecaster.save(state)


@course.command()
def export(state: State, student: str, course: Course = None) -> None:
    """All that is held about a student, as JSON."""
    with _opened(state) as forecaster:
        _print_json(forecaster.export(student, course))


@contextmanager
def _opened(state: Path, out: Path | None = None) -> Iterator["ExamForecaster"]:
    """A warning of an unknown name becomes one line."""
    from hedgerow import ExamForecaster

    check_destinations([str(state)], {"out": out})
    with warnings.catch_warnings(record=True) as caught:
        yield ExamForecaster.load(state)
    for warning in caught:
        typer.echo(f"hedgerow: {warning.message}", err=True)


def _show(table: "pl.DataFrame", out: Path | None) -> None:
    import polars as pl

    from hedgerow.files import write_table

    if out:
        write_table(table, out)
        return
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=50,
        tbl_cols=-1,
        float_precision=3,
    ):
        typer.echo(table)
    if len(table) > 50:
        typer.echo(f"There are {len(table):,} rows; --out writes them all.", err=True)


def _print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=1))
