import numpy as np
import pandas as pd
import pytest

from structsearch.errors import InputError
from structsearch.io import ReadOptions, read_table

SAMPLES = pd.DataFrame({"load": np.arange(40) % 7 + 0.5, "wear": np.arange(40) % 5 * 1.25, "tool": ["a", "b"] * 20})
TRANSPOSE = ReadOptions(transpose=True)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_transposed_file_is_rejected_with_the_option_that_reads_it(tmp_path, suffix):
    path = tmp_path / f"samples.{suffix}"
    (SAMPLES.T.to_csv if suffix == "csv" else SAMPLES.T.to_excel)(path, header=False)
    with pytest.raises(InputError, match="--transpose"):
        read_table(path).require_columns(["wear"])
    assert read_table(path, TRANSPOSE).frame.equals(SAMPLES)


def test_a_row_of_sample_numbers_does_not_hide_the_orientation(read_content):
    with pytest.raises(InputError, match=r"a row starts with that name.*--transpose"):
        read_content(SAMPLES.T.to_csv()).require_columns(["wear"])


@pytest.mark.parametrize("frame", [SAMPLES.T, SAMPLES.T.reset_index()], ids=["index", "first column"])
def test_a_dataframe_is_transposed(frame):
    assert read_table(frame, TRANSPOSE).frame.equals(SAMPLES)


@pytest.mark.parametrize("variable_count", [5, 40])
def test_a_wide_matrix_without_names_needs_an_option(tmp_path, variable_count):
    matrix = np.random.default_rng(0).normal(np.arange(variable_count)[:, None], size=(variable_count, 100))
    np.savetxt(path := tmp_path / "matrix.txt", matrix)
    with pytest.raises(InputError, match=r"--transpose.*--header-row 0"):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, TRANSPOSE).frame, matrix.T)
    np.testing.assert_array_equal(read_table(path, ReadOptions(header_row=0)).frame, matrix)


def test_spectra_and_the_rows_for_a_wide_model_are_read_as_they_are(tmp_path):
    spectra = np.random.default_rng(0).normal(np.sin(np.arange(100)), 0.1, size=(40, 100))
    np.savetxt(path := tmp_path / "spectra.txt", spectra)
    assert read_table(path).frame.shape == (40, 100)
    np.savetxt(path, spectra[:2])
    assert read_table(path, numeric_columns=[f"column {index}" for index in range(1, 101)]).frame.shape == (2, 100)
