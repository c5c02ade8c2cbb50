"""The one function that pickles of models and studies refer to.

Such a pickle holds a kind and versioned documents, but no class, so classes are free to move or change. The path of
`restore_object` and the kinds are part of the stored format.
"""

import pkgutil
from typing import Any

CONSTRUCTOR_NAMES = {  # by kind; resolved on use, since these modules import this one
    "model": "structsearch.model.serialization:restore_model",
    "study": "structsearch:Study",
    "in_memory_storage": "structsearch.storage.base:InMemoryStorage.from_dict",
    "database_storage": "structsearch.storage.database:DatabaseStorage.reopen",
    "database": "structsearch.storage.connection:reopen_database",
}


def restore_object(kind: str, *arguments: Any) -> Any:
    """Return the object of `kind` that `arguments`, as given by its `__reduce__`, describe."""
    return pkgutil.resolve_name(CONSTRUCTOR_NAMES[kind])(*arguments)
