"""The name and version of the model format, which model files and pickles record."""

from structsearch.errors import InputError
from structsearch.stored_keys import SerializedDict
from structsearch.version import __version__

FORMAT = "structsearch-model"
FORMAT_VERSION = 2


def build_header() -> SerializedDict:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "release": __version__}


def require_supported_version(document: SerializedDict, source: object) -> None:
    """Raise InputError, naming `source`, if a later release wrote `document` in a newer format."""
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{source} has model format {document['format_version']} (structsearch {document.get('release')}); this "
            f"is structsearch {__version__}, which reads up to format {FORMAT_VERSION}. Upgrade structsearch."
        )
