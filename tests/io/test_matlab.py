import numpy as np
import pytest
import scipy.io
import scipy.sparse

from structsearch.errors import InputError
from structsearch.io import ReadOptions, read_table

X = np.random.default_rng(0).normal(size=(6, 2))
Y = np.arange(6) / 4
LABELS = ["clay", "sand", "loess"] * 2
NAMES = np.array(["load", "depth"], object)
NUMBERED = {"X_1": X[:, 0], "X_2": X[:, 1], "y": Y}
NAMED = {"load": X[:, 0], "depth": X[:, 1], "y": Y}
LAYOUTS = {
    "matrix and vector": ({"X": X, "y": Y, "rate": 50}, NUMBERED),
    "samples in columns": ({"X": X.T, "y": Y}, NUMBERED),
    "sparse": ({"X": scipy.sparse.csc_array(X), "y": Y}, NUMBERED),
    "vectors": (NAMED, NAMED),
    "struct of vectors": ({"data": {"load": X[:, 0], "more": {"depth": X[:, 1], "y": Y}}}, NAMED),
    "struct array": ({"data": np.rec.fromarrays([*X.T, Y], names=list(NAMED))}, NAMED),
    "matrix with names": ({"X": X, "y": Y, "names": NAMES}, NAMED),
    "named rows": ({"X": np.array([*X.T, Y]), "names": list(NAMED)}, NAMED),
    "cell matrix": ({"raw": np.array([list(NAMED), *np.column_stack([X, Y]).tolist()], object)}, NAMED),
    "cell labels": ({"X": X, "y": np.array(LABELS, object)}, NUMBERED | {"y": LABELS}),
    "char labels": ({"X": X, "y": LABELS}, NUMBERED | {"y": LABELS}),
}


@pytest.fixture
def read_variables(tmp_path):
    def save_and_read(variables, version="5", **options):
        scipy.io.savemat(tmp_path / "lab.mat", variables, format=version, do_compression=True)
        return read_table(tmp_path / "lab.mat", ReadOptions(**options))

    return save_and_read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_variables_become_columns(read_variables, layout):
    variables, expected = LAYOUTS[layout]
    assert read_variables(variables).frame.to_dict("list") == {name: list(values) for name, values in expected.items()}


def test_a_version_4_file_is_read(read_variables):
    assert read_variables({"X": X, "y": Y}, version="4").frame["y"].tolist() == Y.tolist()


def test_variables_of_another_length_are_named_and_can_be_selected(read_variables):
    variables = {"X": X, "y": Y, "X_test": X[:4], "y_test": Y[:4]}
    assert "left out: 'X_test', 'y_test'" in read_variables(variables).notes[-1]
    assert list(read_variables(variables, sheet="X_test,y_test").frame) == ["X_test_1", "X_test_2", "y_test"]
    with pytest.raises(InputError, match="no variable 'Z'"):
        read_variables(variables, sheet="Z")


def test_a_single_wide_matrix_needs_transpose(read_variables):
    matrix = np.tile(X.T, 5)
    with pytest.raises(InputError, match="--transpose"):
        read_variables({"X": matrix})
    np.testing.assert_array_equal(read_variables({"X": matrix}, transpose=True).frame, matrix.T)


@pytest.mark.parametrize(
    "content", [b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF", b"# Created by Octave 9", b"MATLAB 5.0 MAT-file" * 9]
)
def test_an_unsupported_or_damaged_file_is_rejected_with_a_hint(read_content, content):
    with pytest.raises(InputError, match="'-v7'"):
        read_content(content)


def test_a_file_without_a_real_matrix_is_rejected(read_variables):
    with pytest.raises(InputError, match="no real vector or matrix"):
        read_variables({"cube": np.zeros((2, 3, 4)), "impedance": Y * 1j})
