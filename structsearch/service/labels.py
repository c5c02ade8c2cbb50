"""The labels of the web page's controls, which its forms display and its messages refer to."""

from starlette.types import ASGIApp, Receive, Scope, Send

from structsearch.messages import COMMAND_LINE_STYLE, MessageStyle, use_message_style

PAGE_HEADER = (b"structsearch-interface", b"page")  # sent by the page's scripts with every request

# Options that assign a role to a column. The page has one menu of these roles for each column.
ROLE_LABELS = {
    "target": "Target",
    "input": "Input",
    "categorical": "Category",
    "time_column": "Time",
    "group": "Group",
    "weight_column": "Weight",
    "fold_column": "Fold",
    "ignore": "Unused",
}
# Any other control is labeled with its option's name.
_CONTROL_LABELS = {"study": "Name", "test": "Test table", "pick": "Network", "steps": "Steps to forecast"}
_COMMAND_LABELS = {"run": "New search", "list": "Studies"}
_SERVER_OPTIONS = ("storage", "dask", "allow_host", "host", "port")


def get_label(name: str) -> str:
    return (ROLE_LABELS | _CONTROL_LABELS).get(name) or name.removesuffix("_column").replace("_", " ").capitalize()


def _format_control(name: str, value: str | bool | None) -> str:
    if name in _SERVER_OPTIONS:
        return f"the server's {name.replace('_', ' ')} setting"
    label = f"“{get_label(name)}”"
    if name in ROLE_LABELS or name.endswith("_column"):
        return f"the role {label}" if value is None else f"the role {label} for {value}"
    if isinstance(value, bool):
        return label if value else f"{label} switched off"
    if value is not None and "=" in value:  # the page has one control for the column and one for its value
        column, _, column_value = value.strip("'").rpartition("=")
        return f"{label} = '{column_value}' for '{column}'"
    return label if value is None else f"{label} = {value}"


def _format_button(command: str, options: list[str]) -> str:
    return f"“{_COMMAND_LABELS.get(command, command.capitalize())}”"


PAGE_STYLE = MessageStyle(_format_control, _format_button)


class MessageStyleMiddleware:
    """Selects the page's message style for the page's requests, and the command line's for any other client."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with use_message_style(PAGE_STYLE if PAGE_HEADER in scope.get("headers", ()) else COMMAND_LINE_STYLE):
            await self._app(scope, receive, send)
