"""Atomic file writes, through a temporary file in the destination's directory."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from structsearch.errors import InputError

type PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: PathLike, *, protected_paths: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block succeeds.

    An overwritten file keeps its permissions. Raises InputError if `path` is one of `protected_paths`.
    """
    path = Path(path)
    for protected_path in protected_paths:
        if path.exists() and Path(protected_path).exists() and path.samefile(protected_path):
            raise InputError(f"Writing {path} would overwrite an input. Choose another name.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    destination = path.resolve()
    temporary_path = destination.with_name(f".{secrets.token_hex(4)}.{destination.name}")
    try:
        if destination.exists():
            # Created before any content is written, so that a private file is never readable by others.
            temporary_path.touch(mode=stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
        yield temporary_path
        if destination.exists():
            _copy_permissions(destination, temporary_path)
        _replace_file(temporary_path, destination, path)
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if temporary_path.exists():
            with suppress(OSError):
                temporary_path.chmod(stat.S_IRUSR | stat.S_IWUSR)  # Windows does not delete a read-only file
            temporary_path.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, and the group and owner as far as this user may set them."""
    if sys.platform != "win32":
        status = source.stat()
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(PermissionError):  # FAT and some network file systems have no modes
        shutil.copymode(source, destination)


def _replace_file(temporary_path: Path, destination: Path, displayed_path: Path) -> None:
    try:
        temporary_path.replace(destination)
    except PermissionError as error:
        # The directory has just accepted a new file, so the cause is the existing file itself.
        raise InputError(
            f"Cannot replace {displayed_path}: it is open in another program, such as Excel, or it is write-protected. "
            "Close it and try again, or choose another name. The file is unchanged."
        ) from error
