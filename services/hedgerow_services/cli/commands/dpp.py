"""`hedgerow dpp`: what a program, or a table of quotes, implies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.atomic import check_writable
from hedgerow.errors import InputError
from hedgerow_services.cli.reading import AssumeOption, ColumnOption, pairs

if TYPE_CHECKING:
    from hedgerow.dpp import Beliefs, Chain

SURE_LOSS = 1
_CURVE_POINTS = 21


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def register(app: typer.Typer) -> None:
    app.command("dpp")(dpp)


def dpp(
    file: Annotated[Path, typer.Argument(help="A .dpp program, or a table of quotes on S.")],
    ask: Annotated[
        list[str] | None, _option("--ask", "QUERY", 'Such as "P(S > 2540)" or "E(S | S > 2500)".')
    ] = None,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="[QUERY]...", help="More queries.")
    ] = None,
    expiry: Annotated[
        str | None, _option("--expiry", "DATE", "Which expiry's quotes to use.")
    ] = None,
    underlying: Annotated[
        str | None, _option("--underlying", "NAME", "Whose quotes to use.")
    ] = None,
    rate: Annotated[
        float | None, _option("--rate", "R", "The interest rate; otherwise any from -0.02 to 0.2.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Widen conflicting quotes by the least total amount.")
    ] = False,
    forward: Annotated[
        float | None,
        _option("--forward", "F", "The forward for the report's kernel method. No bound uses it."),
    ] = None,
    days: Annotated[
        float | None, _option("--days", "N", "Days to expiry, in place of the file's.")
    ] = None,
    degree: Annotated[
        int | None, _option("--degree", "N", "How far to climb the sum-of-squares hierarchy.")
    ] = None,
    seconds: Annotated[float, typer.Option("--seconds", help="The time limit of each solve.")] = 30,
    report: Annotated[
        Path | None,
        _option("--report", "FILE.html", "Write a page with the answers and the curves."),
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print only JSON, with the certificates.")
    ] = False,
    column: ColumnOption = None,
    assume: AssumeOption = None,
) -> None:
    """Certified lower and upper probabilities and expectations. Status 1 means a sure loss."""
    from hedgerow import dpp
    from hedgerow.dpp import limits

    texts = [*(ask or []), *(more or [])]
    limits.within(len(texts), limits.QUERIES, "queries")
    if report:
        check_writable(report)
        if report.resolve() == file.resolve():
            raise InputError(f"the report would overwrite {file}")
    book: dict[str, Any] = {"expiry": expiry, "underlying": underlying, "rate": rate, "days": days}
    try:
        model: Beliefs | Chain
        if file.suffix.lower() == ".dpp":
            others = {
                "forward": forward,
                "repair": repair or None,
                "column": column,
                "assume": assume,
            }
            if given := [name for name, value in (book | others).items() if value is not None]:
                raise InputError(f"--{given[0]} is for a table of quotes, and {file} is a program")
            model = dpp.compile(_program_text(file), degree, seconds)
        else:
            book |= {"columns": pairs(column), "assume": pairs(assume)}
            model = dpp.read_chain(file, **book, repair=repair, seconds=seconds)
            if not texts:
                model = model.sketch()
                texts = _across_the_strikes(model)
        queries = [model.read(text) for text in texts]
        answers = [model.ask(query, degree, seconds) for query in queries]
    except dpp.SureLossError as error:
        hint = ["--repair widens the quotes until they agree."] if error.proof.portfolio else []
        lines = [str(error), *error.proof.assumptions, *hint]
        print(_json({"sure_loss": error.proof}) if json else "\n".join(lines))
        raise typer.Exit(SURE_LOSS) from None

    result: dict[str, Any] = {"answers": answers, "assumptions": model.assumptions}
    if isinstance(model, dpp.Chain):
        result["repairs"] = model.repairs
    if report:
        from hedgerow.reports.beliefs import write_beliefs_page

        comparison = dpp.compare(model, forward) if isinstance(model, dpp.Chain) else None
        write_beliefs_page(report, comparison, answers)
        result["assumptions"] = (comparison or model).assumptions
    print(_json(result) if json else _text(result))


def _program_text(file: Path) -> str:
    from hedgerow.dpp.limits import PROGRAM_CHARACTERS

    try:
        with file.open(encoding="utf-8") as text:
            program = text.read(PROGRAM_CHARACTERS + 1)
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    if len(program) > PROGRAM_CHARACTERS:
        raise InputError(f"{file} is past the limit of {PROGRAM_CHARACTERS:,} characters")
    return program


def _across_the_strikes(chain: "Chain") -> list[str]:
    from hedgerow.dpp.comparison import thresholds_for

    levels = sorted({float(f"{c:.4g}") for c in thresholds_for(chain, _CURVE_POINTS)})
    return [f"P(S > {c:.15g})" for c in levels]


def _json(result: dict[str, Any]) -> str:
    import msgspec

    return msgspec.json.encode(result).decode()


def _text(result: dict[str, Any]) -> str:
    lines = []
    for answer in result["answers"]:
        lines += [f"{answer}  ({answer.method})", *(f"  {note}" for note in answer.notes)]
    lines = lines or ["No sure loss was found. Ask a query with --ask."]
    if repairs := result.get("repairs"):
        lines += ["", "Repaired:"]
        lines += [
            f"  {r.side} of the {r.strike:.12g} {r.type}: {r.quoted:.10g} -> {r.repaired:.10g}"
            for r in repairs
        ]
    if result["assumptions"]:
        lines += ["", "Assumed:", *(f"  {each}" for each in result["assumptions"])]
    return "\n".join(lines)
