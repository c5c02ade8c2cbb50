"""Arguments and options that several commands share."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

from structsearch.errors import InputError

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from structsearch.settings import SettingsModel

study_argument = click.argument("study_name", metavar="[STUDY]", required=False)
storage_option = click.option(
    "--storage",
    metavar="FILE|URL",
    help="The database: a file, or postgresql://... Default: STRUCTSEARCH_STORAGE, else structsearch.db.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class _SettingOption(click.Option):
    """An option whose value is None unless it was given, so that the settings' default or a study file applies."""

    choices: Callable[[], Collection[str]] | None = None

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        if record is None or self.choices is None:
            return record
        return record[0], f"{record[1]} Choose from: {', '.join(self.choices())}."


def _iter_nested_types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _iter_nested_types(argument)


def _get_metavar(field: FieldInfo) -> str:
    types, extra = list(_iter_nested_types(field.annotation)), field.json_schema_extra
    if isinstance(extra, dict) and extra["metavar"]:
        return str(extra["metavar"])
    if literal := next((member for member in types if get_origin(member) is Literal), None):
        return "|".join(get_args(literal))
    return "N" if int in types else "X" if float in types else "NAME"


def _make_option(name: str, field: FieldInfo, choices: Callable[[], Collection[str]] | None) -> _SettingOption:
    from structsearch.settings import REPEATED, OneOf, format_option_name

    flag = format_option_name(name)
    if field.annotation is bool:
        flags = f"{flag}/--no-{flag[2:]}" if field.default else flag
        return _SettingOption([flags, name], is_flag=True, default=None, help=field.description)
    is_repeatable = REPEATED in field.metadata
    option = _SettingOption(
        [flag, name],
        metavar=_get_metavar(field),
        multiple=is_repeatable,
        callback=lambda ctx, parameter, value: None if value == () else value,
        help=f"{field.description}{' Repeatable.' * is_repeatable}",
    )
    names = next((marker.names for marker in field.metadata if isinstance(marker, OneOf)), None)
    option.choices = choices if names is None else lambda: names
    return option


def add_settings_options(
    *models: type[SettingsModel], **choices: Callable[[], Collection[str]]
) -> Callable[[click.Command], click.Command]:
    """Return a decorator, to go above `@click.command()`, that adds an option for each field of `models`.

    Of two fields with one name, the later applies. The command receives each value as text or None, and passes them to
    `SettingsModel.from_options` for validation. `choices` supplies, by field, values for the help that `models` cannot
    import.
    """
    fields = {name: field for model in models for name, field in model.model_fields.items()}

    def decorate(command: click.Command) -> click.Command:
        command.params[:0] = [_make_option(name, field, choices.get(name)) for name, field in fields.items()]
        return command

    return decorate


def reject_conflicting_flags(**flags: bool) -> None:
    """Raise InputError if all of the mutually exclusive `flags` are set."""
    if all(flags.values()):
        raise InputError(f"Choose one of {' and '.join(f'--{name}' for name in flags)}.")
