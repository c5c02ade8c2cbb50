from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from structsearch.cli.options import json_option
from structsearch.cli.terminal import format_table, print_json, print_messages, print_result
from structsearch.errors import InputError, make_unknown_name_error

if TYPE_CHECKING:
    from structsearch.api.models import Column
    from structsearch.api.optimization import Optimum, ResponseResult

GOAL_LABELS = {"maximize": "Highest", "minimize": "Lowest", "match": "Closest"}


@click.command("optimize")
@click.argument("model_path", metavar="MODEL.json")
@click.option(
    "--maximize", multiple=True, metavar="COL", help="A target to raise; for a probability, COL=CLASS. Repeatable."
)
@click.option("--minimize", multiple=True, metavar="COL", help="A target to lower. Repeatable.")
@click.option("--match", multiple=True, metavar="COL=VALUE", help="A value that a target should have. Repeatable.")
@click.option("--fix", multiple=True, metavar="COL=VALUE", help="Hold an input at this value. Repeatable.")
@click.option(
    "--bound",
    multiple=True,
    metavar="COL=LOW:HIGH",
    help="Keep an input or a target in this range; either end may be empty. For a category, COL=A,B. Repeatable.",
)
@click.option(
    "--constraint",
    "constraints",
    multiple=True,
    metavar="TEXT",
    help='A linear constraint on the inputs, such as "a + 2*b <= 5". Repeatable.',
)
@click.option("--pareto", type=int, metavar="N", help="List up to N Pareto-optimal settings instead of one compromise.")
@click.option("--independent", is_flag=True, help="Allow combinations of inputs that the rows do not support.")
@click.option(
    "--interval", type=float, default=0.9, metavar="FRACTION", help="The prediction interval's coverage. Default: 0.9."
)
@json_option
def command(
    model_path: str,
    match: tuple[str, ...],
    fix: tuple[str, ...],
    bound: tuple[str, ...],
    interval: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the inputs that best meet goals for the targets, within the observed data."""
    from structsearch.api.models import load
    from structsearch.api.optimization import Responses

    model = load(model_path)
    columns = {column.name: column for column in model.schema.inputs}
    responses = [*Responses(model.schema.targets).names, *(model.targets if model.classes else ())]
    fixed_values = _parse_assignments("--fix", fix, columns, "input")
    matches: dict[str, Any] = _parse_assignments("--match", match, responses, "target")
    ranges = _parse_assignments("--bound", bound, [*columns, *responses], "column")
    bounds = {name: _parse_bound(name, columns.get(name), text) for name, text in ranges.items()}
    result = model.optimize(match=matches, fix=fixed_values, bounds=bounds, interval=interval, **options)
    results = result if isinstance(result, list) else [result]
    if as_json:
        documents = [optimum.to_dict() for optimum in results]
        print_json({"pareto_front": documents} if isinstance(result, list) else documents[0])
    elif isinstance(result, list):
        print_result(format_table(_tabulate_front(result, columns.values()), left_aligned=()))
    else:
        print_result("\n".join(_format_responses(result, interval, "probability of " if model.classes else "")))
        print_result(
            "\n" + format_table(_tabulate_inputs(result, columns.values(), fixed_values), left_aligned=(0, 2, 3))
        )
        if result.at_support_limit:
            print_messages(
                "This setting is at the boundary of the region that the rows support. --independent searches beyond it."
            )
    if len(results) < (options["pareto"] or 0):
        print_messages(f"The search found {len(results)} distinct Pareto-optimal setting{'s' * (len(results) > 1)}.")
    if results[0].lower is None and not model.classes:
        print_messages("This model has no intervals. The best and the compact network of a search have them.")
    print_messages(*_format_warnings(results))


def _parse_assignments(option: str, texts: Iterable[str], names: Collection[str], kind: str) -> dict[str, str]:
    """Both a name and a value may hold "=", so the longest known name decides where to split."""
    values: dict[str, str] = {}
    for text in texts:
        if "=" not in text:
            raise InputError(
                f"{option} takes a column, = and a value, as in {option} {next(iter(names))}=...; not '{text}'."
            )
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        if name is None:
            raise make_unknown_name_error(kind, text.rpartition("=")[0], names, "this model")
        if name in values:
            raise InputError(f"{option} names '{name}' twice. Give it once.")
        values[name] = text[len(name) + 1 :]
    return values


def _parse_bound(name: str, column: Column | None, text: str) -> list[str | None]:
    if column and column.categories:
        return [text] if text in column.categories else [*text.split(",")]
    if text.count(":") != 1:
        raise InputError(f"--bound takes a range, as in {name}=LOW:HIGH; not '{text}'.")
    return [limit.strip() or None for limit in text.split(":")]


def _format_responses(optimum: Optimum, interval: float, prefix: str) -> Iterator[str]:
    def format_prediction(result: ResponseResult) -> str:
        if result.lower is None:
            return f"{result.predicted:.6g}"
        return f"{result.predicted:.6g} ({100 * interval:g}% interval: {result.lower:.6g} to {result.upper:.6g})"

    goals = {name: result for name, result in optimum.responses.items() if result.goal}
    if len(goals) > 1:
        yield f"Best compromise, with desirability {optimum.desirability:.3f}:"
    for name, result in goals.items():
        if len(goals) > 1:
            prediction = format_prediction(result)
            yield f"  {result.goal} {prefix}{name}: {prediction}, desirability {result.desirability:.3f}"
        else:
            yield f"{GOAL_LABELS[str(result.goal)]} {prefix}{name}: {format_prediction(result)}"
    for name, result in optimum.responses.items():
        if name not in goals:
            yield f"There, the {prefix}{name} is {format_prediction(result)}."


def _format_input(column: Column, value: Any) -> str:
    from structsearch.api.optimization import format_value

    # Enough digits to resolve a ten-thousandth of the range, however far from zero that lies.
    digits = 4 + len(str(int(max(-column.minimum, column.maximum) / ((column.maximum - column.minimum) or 1))))
    return value if isinstance(value, str) else format_value(column, value, digits)


def _tabulate_inputs(optimum: Optimum, columns: Iterable[Column], fixed_names: Iterable[str]) -> Iterator[list[str]]:
    annotations = dict.fromkeys(optimum.at_limit, "at its limit") | dict.fromkeys(
        optimum.without_effect, "has no effect"
    )
    annotations |= dict.fromkeys(fixed_names, "fixed")
    yield ["input", "value", "observed", ""]
    for column in columns:
        minimum, maximum = _format_input(column, column.minimum), _format_input(column, column.maximum)
        observed_range = f"{minimum} to {maximum} {column.unit}".strip()
        value = _format_input(column, optimum.inputs[column.name])
        yield [column.name, value, "" if column.categories else observed_range, annotations.get(column.name, "")]


def _tabulate_front(front: list[Optimum], columns: Collection[Column]) -> Iterator[list[str]]:
    yield ["setting", *front[0].responses, "desirability", *(column.name for column in columns)]
    for number, point in enumerate(front, 1):
        predictions = (f"{result.predicted:.6g}" for result in point.responses.values())
        inputs = (_format_input(column, point.inputs[column.name]) for column in columns)
        yield [str(number), *predictions, f"{point.desirability:.3f}", *inputs]


def _format_warnings(results: list[Optimum]) -> Iterator[str]:
    """Yield each distinct warning once, with the numbers of the settings that it concerns."""
    for warning in dict.fromkeys(warning for result in results for warning in result.warnings):
        numbers = [str(number) for number, result in enumerate(results, 1) if warning in result.warnings]
        scope = f" (setting{'s' * (len(numbers) > 1)} {', '.join(numbers)})" if len(results) > 1 else ""
        yield f"Warning{scope}: {warning}"
