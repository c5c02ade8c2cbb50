"""Writes the part of reference.md that comes from the code: python docs/make_reference.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import structsearch
from structsearch.cli import COMMANDS, main

PAGE_PATH = Path(__file__).with_name("reference.md")
GENERATED_MARKER = "<!-- The rest of this page is written by docs/make_reference.py. -->"


def _format_table(headings: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [headings, ("---", "---"), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _render_command(name: str) -> Iterator[str]:
    command = main.get_command(click.Context(main), name)
    context = click.Context(command, info_name=name)
    yield f"### {name}"
    yield f"```text\nstructsearch {name} {' '.join(command.collect_usage_pieces(context))}\n```"
    yield inspect.cleandoc(command.help)
    records = [option.get_help_record(context) for option in command.params if isinstance(option, click.Option)]
    yield _format_table(("option", "meaning"), [(f"`{flags}`", " ".join(text.split())) for flags, text in records])


def _format_docstring(docstring: str) -> str:
    """Return the description and the `Args:` section as one table cell, with a line for member parameter."""
    description, _, sections = docstring.partition("\nArgs:\n")
    arguments_section = sections.partition("\n\n")[0]
    cell = description + re.sub(r"(?m)^    (\*{0,2}\w+):", r"<br>`\1`:", arguments_section)
    return " ".join(cell.split())


def _describe_member(name: str, member: Any) -> tuple[str, str]:
    if inspect.isfunction(member):
        parameters = inspect.signature(member).parameters.values()
        unannotated = [
            parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"
        ]
        name += str(inspect.Signature(unannotated))
    return f"`{name}`", _format_docstring(inspect.getdoc(member) or "")


def _render_sections() -> Iterator[str]:
    yield "## Commands"
    yield _format_table(
        ("command", "what it does"), [(f"[`{name}`](#{name})", text) for name, text in COMMANDS.items()]
    )
    for name in COMMANDS:
        yield from _render_command(name)
    yield "## Python"
    public = {name: getattr(structsearch, name) for name in structsearch.__all__}
    functions = [
        _describe_member(f"structsearch.{name}", member)
        for name, member in public.items()
        if inspect.isfunction(member)
    ]
    yield _format_table(("function", "what it does"), functions)
    members = vars(structsearch.Study).items()
    yield _format_table(
        ("of a `Study`", "what it is"), [_describe_member(name, member) for name, member in members if name[0] != "_"]
    )


def render_page() -> str:
    introduction, _, _ = PAGE_PATH.read_text("utf-8").partition(GENERATED_MARKER)
    return "\n\n".join([introduction + GENERATED_MARKER, *_render_sections()]) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), "utf-8", newline="\n")
