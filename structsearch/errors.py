"""The package's exception classes."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

from structsearch.credentials import redact_passwords

MAX_LISTED_NAMES = 20
MIN_NAME_SIMILARITY = 0.6  # difflib's ratio, below which no name is suggested


class StructSearchError(Exception):
    """The base class of the package's errors. The command line exits with status 1."""

    def __init__(self, *arguments: object) -> None:
        """Redact passwords: a message may quote a database URL that was passed as a file or study name."""
        super().__init__(
            *(redact_passwords(argument) if isinstance(argument, str) else argument for argument in arguments)
        )


class InputError(StructSearchError, ValueError):
    """The user's input is invalid; the message says how to correct it. The command line exits with status 2."""


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str], location: str = "") -> InputError:
    """Return an error for a `name` that is not in `known_names`, which suggests the closest match."""
    names = list(known_names)
    names_by_casefold = {candidate.casefold(): candidate for candidate in names}
    matches = difflib.get_close_matches(name.casefold(), names_by_casefold, n=1, cutoff=MIN_NAME_SIMILARITY)
    # Quotation marks keep `translate_message` from rewriting a name as an option.
    listed_names = [f"'{candidate}'" if "--" in candidate else candidate for candidate in names[:MAX_LISTED_NAMES]]
    overflow = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    suggestion = f" Did you mean '{names_by_casefold[matches[0]]}'?" if matches else ""
    choices = f" Choose from: {', '.join(listed_names)}{overflow}." if names else ""
    return InputError(f"There is no {kind} '{name}'{f' in {location}' if location else ''}.{suggestion}{choices}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise MissingExtraError with the command that installs `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the package '{error.name}'. Install the extra '{extra}': "
            f'pip install ".[{extra}]" in structsearch\'s source directory.'
        ) from error


class MissingExtraError(InputError, ImportError):
    """A feature requires an extra that is not installed."""
