"""`hedgerow dpp`: what a program, or a table of quotes, implies."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.atomic import check_destinations
from hedgerow.errors import InputError
from hedgerow_services.cli.reading import AssumeOption, ColumnOption, pairs

if TYPE_CHECKING:
    from hedgerow.dpp import Answer, Chain
    from hedgerow.dpp.model import Model

SURE_LOSS = 1
_CURVE_POINTS, _MOST_LEGS = 21, 12
_QUERY = re.compile(r"(?i)(?!.*\.[a-z]{2}[a-z0-9]{0,5}$).*\(")


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def register(app: typer.Typer) -> None:
    app.command("dpp")(dpp)


def dpp(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE... [QUERY]...", help="A .dpp program, or tables of quotes on S."
        ),
    ],
    ask: Annotated[
        list[str] | None, _option("--ask", "QUERY", 'Such as "P(S > 2540)" or "Q(S, 0.05)".')
    ] = None,
    views: Annotated[
        list[str] | None,
        _option(
            "--with", "VIEW", 'Your own view, such as "P(S > 4000) >= 0.5" or "assume S <= 9000".'
        ),
    ] = None,
    expiry: Annotated[
        list[str] | None,
        _option("--expiry", "DATE", "Which expiry's quotes to use. Twice, it gives S1 and S2."),
    ] = None,
    underlying: Annotated[
        str | None, _option("--underlying", "NAME", "Whose quotes to use.")
    ] = None,
    rate: Annotated[
        float | None, _option("--rate", "R", "The interest rate; otherwise any from -0.02 to 0.2.")
    ] = None,
    dividends: Annotated[
        float | None, _option("--dividends", "AMOUNT", "The most cash that is paid before expiry.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Set aside the fewest quotes that end a conflict.")
    ] = False,
    forward: Annotated[
        float | None,
        _option("--forward", "F", "The forward, for prices in coin and for the kernel method."),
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

    # The first argument is a file. Another is a query if it has a bracket and no file's suffix.
    more = [each for each in inputs[1:] if _QUERY.match(each)]
    files = [Path(each) for each in inputs if each not in more]
    texts = [*(ask or []), *more]
    limits.within(len(texts), limits.QUERIES, "queries")
    check_destinations(files, {"report": report})
    book: dict[str, Any] = {"expiry": expiry, "underlying": underlying, "rate": rate, "days": days}
    book |= {"dividends": dividends, "forward": forward}
    is_curve = False
    try:
        if program := next((file for file in files if file.suffix.lower() == ".dpp"), None):
            others = {"repair": repair or None, "column": column, "assume": assume}
            if given := [name for name, value in (book | others).items() if value is not None]:
                raise InputError(
                    f"--{given[0]} is for a table of quotes, and {program} is a program"
                )
            if len(files) > 1:
                raise InputError(
                    f"{program} is a program, and is read alone: add views with --with"
                )
            model: Model = dpp.compile(_program_text(program), degree, seconds)
            model = model.with_views(*views or [], seconds=seconds)
        else:
            book |= {"columns": pairs(column), "assume": pairs(assume), "views": views or []}
            model = dpp.read_chain(files, **book, repair=repair, seconds=seconds)
            if isinstance(model, dpp.Chain) and not texts:
                model = model.sketch()
                texts, is_curve = _across_the_strikes(model), True
        queries = [model.read(text) for text in texts]
        answers = [model.ask(query, degree, seconds) for query in queries]
    except dpp.SureLossError as error:
        proof = error.proof
        if report:
            from hedgerow.dpp.report import write_sure_loss

            write_sure_loss(report, proof)
        hint = ["--repair sets aside the fewest quotes that end the conflict."]
        is_quotes_alone = proof.portfolio and not repair and not views
        lines = [str(error), *proof.assumptions, *proof.notes, *(hint if is_quotes_alone else [])]
        print(_json({"sure_loss": proof}) if json else "\n".join(lines))
        raise typer.Exit(SURE_LOSS) from None

    result: dict[str, Any] = {"answers": answers, "assumptions": model.assumptions}
    if not program:
        result["repairs"] = model.repairs
    if report:
        from hedgerow.dpp.report import write_answers

        result["assumptions"] = write_answers(report, model, answers, forward, is_curve)
    print(_json(result) if json else _text(result, is_curve))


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
    """P(S > c) at round thresholds, over the range in which it moves."""
    low, high = chain.bulk()
    rough = (high - low) / _CURVE_POINTS
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 2.5, 5, 10) if power * each >= rough)
    steps = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [f"P(S > {k * step:.12g})" for k in steps]


def _json(result: dict[str, Any]) -> str:
    import msgspec

    return msgspec.json.encode(result).decode()


def _hedges(answer: "Answer") -> list[str]:
    from hedgerow.dpp.results import rebalancing, views_in

    lines = []
    for certificate, head in (
        (answer.lower_certificate, "To lock in the lower bound, hold the claim and"),
        (answer.upper_certificate, "To cap its cost at the upper bound, owe the claim and"),
    ):
        if answer.is_quantile:
            head = "To bound the probability of ending beyond that level,"
        hedge = certificate.hedge or []
        largest = sorted(hedge, key=lambda leg: -leg.quantity)[:_MOST_LEGS]
        legs = [str(leg) for leg in hedge if leg in largest]
        if rest := len(hedge) - len(largest):
            legs.append(f"make {rest} smaller trades, which --json and --report list")
        if certificate.rebalance:
            legs.append(rebalancing(certificate.rebalance))
        if legs and (views := views_in(certificate.stakes)):
            legs.append(f"rely on {' and '.join(views)}")
        lines += [head, *(f"  {leg}" for leg in legs)] if legs else []
    return lines


def _text(result: dict[str, Any], is_curve: bool) -> str:
    lines = []
    for answer in result["answers"]:
        estimate = "" if answer.estimate is None else f"; model estimate {answer.estimate:.6g}"
        details = [*answer.notes, *([] if is_curve else _hedges(answer))]
        lines += [f"{answer}  ({answer.method}){estimate}", *(f"  {each}" for each in details)]
    lines = lines or ["No sure loss was found. Ask a query with --ask."]
    if repairs := result.get("repairs"):
        lines += ["", "Set aside:", *(f"  {each}" for each in repairs)]
    if result["assumptions"]:
        lines += ["", "Assumed:", *(f"  {each}" for each in result["assumptions"])]
    return "\n".join(lines)
