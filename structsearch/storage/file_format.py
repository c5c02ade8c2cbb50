"""The version of the study format, which databases and pickles record."""

from structsearch.errors import InputError
from structsearch.version import __version__

FORMAT_VERSION = 2


def require_supported_version(source: str, format_version: int, release: str) -> None:
    """Raise InputError if the later `release` wrote `source` in a newer format."""
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"{source} has database format {format_version} (structsearch {release}); this is structsearch "
            f"{__version__}, which reads up to format {FORMAT_VERSION}. Upgrade structsearch."
        )
