import os
import stat
from pathlib import Path

import pytest

from structsearch import InputError
from structsearch.atomic_write import write_atomically

posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755, 0o444])
def test_overwriting_keeps_the_mode_and_never_exposes_the_content(tmp_path, mode):
    path = tmp_path / "model.json"
    path.write_text("old")
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert get_mode(temporary_path) == 0o600
    assert (path.read_text(), get_mode(path)) == ("new", mode)


@posix_only
def test_a_new_file_gets_the_default_mode(tmp_path):
    (tmp_path / "reference").write_text("")
    with write_atomically(tmp_path / "new") as temporary_path:
        temporary_path.write_text("")
    assert get_mode(tmp_path / "new") == get_mode(tmp_path / "reference")


def test_a_file_that_is_open_in_excel_is_named_and_unchanged(tmp_path, monkeypatch):
    def deny_access(source, destination):
        raise PermissionError(13, "Access is denied")  # what Windows gives for a destination that is open

    path = tmp_path / "predictions.csv"
    path.write_text("old")
    monkeypatch.setattr(Path, "replace", deny_access)
    with (
        pytest.raises(InputError, match=r"predictions.csv: it is open.*Excel.*Close it"),
        write_atomically(path) as temporary_path,
    ):
        temporary_path.write_text("new")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
