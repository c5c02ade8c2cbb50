"""A study file: the options of `run` in TOML. Its paths are relative to the file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from structsearch.atomic_write import PathLike
from structsearch.errors import InputError


def is_study_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml"


def read_study_file(path: PathLike) -> dict[str, Any]:
    """Return the options in the file at `path`. They include `data`, and may include `test` and `storage`."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    if "data" not in options:
        raise InputError(f'{path} does not name its table. Add a line such as: data = "table.csv"')
    for key in options.keys() & {"data", "test", "storage"}:
        if not isinstance(options[key], str):
            raise InputError(f"In {path}, {key} must be a path in quotes.")
        if "://" not in options[key]:
            options[key] = os.path.normpath(Path(path).parent / Path(options[key]).expanduser())
    return options
