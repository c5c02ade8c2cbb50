import ast
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import structsearch
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.messages import (
    COMMAND_LINE_STYLE,
    PYTHON_STYLE,
    translate_message,
    translate_messages,
    use_message_style,
)
from structsearch.service.labels import PAGE_STYLE


@pytest.mark.parametrize(
    ("message", "expected_python", "expected_page"),
    [
        (
            "--horizon needs --time-column, to know.",
            "`horizon` needs `time_column`, to know.",
            "“Horizon” needs the role “Time”, to know.",
        ),
        ("Use --task regression.", "Use `task='regression'`.", "Use “Task” = regression."),
        ("--holdout 0.5 leaves 3 rows.", "`holdout=0.5` leaves 3 rows.", "“Holdout” = 0.5 leaves 3 rows."),
        ("Give --decimal ','.", "Give `decimal=','`.", "Give “Decimal” = ','."),
        ("Use --target-range 'y=:'.", "Use `target_range='y=:'`.", "Use “Target range” = ':' for 'y'."),
        ("Give --transpose if so.", "Give `transpose=True` if so.", "Give “Transpose” if so."),
        ("Use --no-refit.", "Use `refit=False`.", "Use “Refit” switched off."),
        ("It is the --group. --input keeps it.", None, "It is the role “Group”. The role “Input” keeps it."),
        ("Give the file's --encoding, or the user's.", "Give the file's `encoding`, or the user's.", None),
        ("Use `structsearch resume --jobs 1`.", "Use `Study.resume(jobs=1)`.", "Use “Resume”."),
    ],
)
def test_options_are_named_as_each_interface_names_them(message, expected_python, expected_page):
    styles = ((PYTHON_STYLE, expected_python), (PAGE_STYLE, expected_page), (COMMAND_LINE_STYLE, message))
    for style, expected in styles:
        with use_message_style(style):
            assert expected is None or translate_message(message) == expected


@given(st.lists(st.sampled_from(["--ignore", "--x", "it's", "a", " ", "'", "."]), min_size=1).map("".join))
def test_user_text_is_not_rewritten(name):
    name = f"{name} --sheet"
    assert translate_message(f"{name} is empty; give --decimal", [name]) == f"{name} is empty; give `decimal`"


def test_quoted_cells_and_listed_names_are_not_rewritten():
    assert translate_message("'it's --ignore' is text. Use --ignore.") == "'it's --ignore' is text. Use `ignore`."
    message = str(make_unknown_name_error("column", "--b", ["--ignore", "a --input b"]))
    assert translate_message(message) == message


def test_decorated_methods_translate_errors_and_notes():
    @translate_messages
    class Reader:
        def read(self, path):
            raise InputError(f"{path} has two sheets. Give --sheet.")

        def summarize(self):
            return {"inputs": ["--b"], "notes": ["Most important: --b 30%. Use --ignore."]}

    with pytest.raises(InputError, match=r"^a --b c.xlsx has two sheets. Give `sheet`.$"):
        Reader().read("a --b c.xlsx")
    assert Reader().summarize()["notes"] == ["Most important: --b 30%. Use `ignore`."]


def iterate_message_literals():
    """Yield each string of the library, outside the command line and docstrings, that contains an option."""
    package = Path(structsearch.__file__).parent
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] in ("cli", "messages.py"):
            continue
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings
            if is_text and re.search(r"(^|\s)--[a-z]+(-[a-z]+)*([^\w-]|$)", node.value):
                yield node.value


def test_no_message_of_the_library_keeps_a_flag_on_the_page():
    # A fragment of an f-string may begin or end inside quotation marks.
    messages = [re.sub(r"^'|'$", "", text) for text in iterate_message_literals()]
    assert len(messages) > 50
    with use_message_style(PAGE_STYLE):
        assert [text for text in messages if re.search(r"--[a-z]", translate_message(text))] == []


def test_public_functions_name_keywords():
    with pytest.raises(InputError, match="`horizon` needs `time_column`"):
        structsearch.search({"x": [1.0], "y": [2.0]}, target="y", horizon=2)
