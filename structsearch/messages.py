"""Translates the option names in messages for the interface through which the user called.

Every message is written for the command line: it contains `--time-column` or "`structsearch resume`". At an
interface boundary the active `MessageStyle` rewrites those references to Python keywords or to the web page's labels.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple

from structsearch.errors import StructSearchError

MESSAGE_KEYS = ("notes", "remarks", "warnings")  # keys of a result whose values are lists of messages

_QUOTED = r"""(?<!\w)'.*?'(?!\w)|(?<!\w)".*?"(?!\w)|“.*?”"""
_COMMAND = r"`structsearch (?P<command>[a-z]+)(?P<arguments>[^`]*)`"
_OPTION = (
    r"(?<![^\s(`])(?P<determiner>(?:an?|the|its|another|no) )?"
    r"`?--(?P<option>[a-z]+(?:-[a-z]+)*)(?=`?(?:[.,;:)?]*(?:\s|$)))"
    r"(?: (?P<value>'[^']*'|\S+=\S*?(?=[.,;)`]?(?:\s|$))|[\w-]+(?:[.,]\d+)*))?`?"
)
_PYTHON_CALLS = {
    "run": "search",
    "list": "list_studies",
    "delete": "delete_study",
    "show": "Study.summary",
    **{command: f"Study.{command}" for command in ("resume", "stop", "export", "report", "trials")},
    **{command: f"Model.{command}" for command in ("predict", "forecast", "optimize", "explain")},
}
# The Python keywords that differ from their option's name.
_PYTHON_KEYWORDS = {"bound": "bounds", "constraint": "constraints", "output": "path"}
_EXCLUSION_TEXTS = {"--ignore": "left out by choice", "not among --input": "not among the chosen inputs"}
_UNDECLARED_CHOICES = {"pick": ("best", "compact", "linear"), "precision": ("float64", "float32", "int16")}


class MessageStyle(NamedTuple):
    """How one interface refers to an option and to a command."""

    format_option: Callable[[str, str | bool | None], str]  # from the field name and the value that follows it
    format_command: Callable[[str, list[str]], str]  # from the command name and its formatted options


def _format_keyword(name: str, value: str | bool | None) -> str:
    keyword = _PYTHON_KEYWORDS.get(name, name)
    if value is None:
        return f"`{keyword}`"
    is_literal = isinstance(value, bool) or re.fullmatch(r"'.*'|[\d.,]+", value)
    return f"`{keyword}={value if is_literal else repr(value)}`"


def _format_call(command: str, options: list[str]) -> str:
    return f"`{_PYTHON_CALLS.get(command, command)}({', '.join(option.strip('`') for option in options)})`"


PYTHON_STYLE = MessageStyle(_format_keyword, _format_call)
COMMAND_LINE_STYLE = None  # messages are left as written

_active_style: ContextVar[MessageStyle | None] = ContextVar("message_style", default=PYTHON_STYLE)


@contextmanager
def use_message_style(style: MessageStyle | None) -> Iterator[None]:
    """Select the style for the current thread or task. The default is `PYTHON_STYLE`."""
    token = _active_style.set(style)
    try:
        yield
    finally:
        _active_style.reset(token)


def get_message_style() -> MessageStyle | None:
    return _active_style.get()


@cache
def _get_option_schemas() -> dict[str, dict[str, Any]]:
    from structsearch.settings import Settings, describe_fields  # loads pydantic, which `predict` must not

    return describe_fields(Settings)


def _is_choice(name: str, word: str) -> bool:
    """Return whether `word` is an allowed value of the option `name`, rather than the next word of the sentence."""
    if choices := _get_option_schemas().get(name, {}).get("enum"):
        return word in choices
    return word in _UNDECLARED_CHOICES.get(name, ())


def _format_reference(style: MessageStyle, option: str, next_word: str | None) -> tuple[str, str]:
    """Return the formatted option, and `next_word` with its leading space unless that word is the option's value."""
    schemas, name = _get_option_schemas(), option.replace("-", "_")
    remainder = f" {next_word}" if next_word else ""
    for field, state in ((name, True), (name.removeprefix("no_"), False)):
        if schemas.get(field, {}).get("type") == "boolean":
            return style.format_option(field, state), remainder
    if next_word and (re.match(r"['\d]|.*=", next_word) or _is_choice(name, next_word)):
        return style.format_option(name, next_word), ""
    return style.format_option(name, None), remainder


def translate_message(message: str, user_texts: Iterable[str] = ()) -> str:
    """Rewrite the options and commands in `message` in the active style.

    Text in quotation marks is the user's and is never rewritten. Neither is any of `user_texts`, such as file and
    column names, which some messages contain without quotation marks.
    """
    style = _active_style.get()
    if style is None or ("--" not in message and "`structsearch " not in message):
        return message
    literals = sorted((text for text in user_texts if re.search(r"--[a-z]", text)), key=len, reverse=True)

    def replace_reference(match: re.Match[str]) -> str:
        if match["command"]:
            references = re.finditer(_OPTION, match["arguments"])
            options = [_format_reference(style, item["option"], item["value"])[0] for item in references]
            return style.format_command(match["command"], options)
        if not match["option"]:
            return match[0]
        text = "".join(_format_reference(style, match["option"], match["value"]))
        determiner = match["determiner"] or ""
        if determiner in ("a ", "an ", "the ", "its ") and text.startswith("the "):
            return text
        if determiner:
            return determiner + text.removeprefix("the ")
        starts_sentence = match.start() == 0 or message.endswith(". ", 0, match.start())
        return text[0].upper() + text[1:] if starts_sentence else text

    return re.sub("|".join([*map(re.escape, literals), _QUOTED, _COMMAND, _OPTION]), replace_reference, message)


def describe_exclusion(reason: str) -> str:
    """Return a reason from a summary's "ignored" as prose. Two of those reasons are only the name of an option."""
    return _EXCLUSION_TEXTS.get(reason) or translate_message(reason)


def _collect_strings(values: Iterable[Any]) -> list[str]:
    """Return the strings and paths in `values` and in its lists and dictionary keys, and each path's file name."""
    items = [item for value in values for item in (value if isinstance(value, list | tuple | dict) else [value])]
    texts = [str(item) for item in items if isinstance(item, str | os.PathLike)]
    return [*texts, *(re.split(r"[/\\]", text)[-1] for text in texts)]


def translate_result(document: dict[str, Any], user_texts: Iterable[str] = ()) -> dict[str, Any]:
    """Return a copy of a summary, or of a DataFrame's `attrs`, with its messages translated."""
    keys = [key for key in MESSAGE_KEYS if isinstance(document.get(key), list)]
    if not keys:
        return document
    names = [*user_texts, *_collect_strings(map(document.get, ("name", "source", "inputs", "targets", "ignored")))]
    translated: dict[str, Any] = {key: [translate_message(text, names) for text in document[key]] for key in keys}
    if split := document.get("split"):
        translated["split"] = split | {"reason": translate_message(split["reason"], names)}
    if document.get("error"):
        translated["error"] = translate_message(document["error"], names)
    return document | translated


def translate_messages[Target: Callable[..., Any]](target: Target) -> Target:
    """Decorate a public function, or each public method of a class, to translate its errors and its result's notes."""
    if inspect.isclass(target):
        for name, member in list(vars(target).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(target, name, translate_messages(member))
        return target

    @wraps(target)
    def call_with_translation(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = target(*arguments, **keywords)
        except StructSearchError as error:
            error.args = (translate_message(str(error), _collect_strings([*arguments, *keywords.values()])),)
            raise
        if isinstance(result, dict):
            return translate_result(result)
        if getattr(result, "attrs", None):
            result.attrs = translate_result(result.attrs)
        return result

    return call_with_translation  # type: ignore[return-value]
