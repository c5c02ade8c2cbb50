import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

from structsearch.storage import serialization

DTYPES = arrays.floating_dtypes(endianness="=") | arrays.integer_dtypes(endianness="=") | arrays.boolean_dtypes()
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_side=0, max_side=4))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(ARRAYS, ARRAYS)
def test_arrays_round_trip_with_their_values_dtype_and_layout(first, second):
    document = serialization.unpack(
        serialization.pack({"a": first, "deep": [{"b": second.T}], "text": "温度", "limit": np.inf})
    )
    for restored, original in ((document["a"], first), (document["deep"][0]["b"], second.T)):
        np.testing.assert_array_equal(restored, original, strict=True)
        assert restored.flags.fnc == original.flags.fnc
    assert (document["text"], document["limit"]) == ("温度", np.inf)


def test_weights_that_float32_holds_take_half_the_space():
    weights = np.random.default_rng(0).normal(size=10_000)
    assert len(serialization.pack({"w": weights.astype(np.float32).astype(float)})) < 0.52 * len(
        serialization.pack({"w": weights})
    )


@pytest.mark.parametrize("kind", [np.array, list])
def test_a_changed_byte_never_gives_other_values(kind):
    blob = serialization.pack({"w": kind(np.arange(9) / 7), "name": "a"})
    detected_count = 0
    for index in range(len(blob)):
        try:
            document = serialization.unpack(blob[:index] + bytes([blob[index] ^ 0x11]) + blob[index + 1 :])
        except serialization.DECODING_ERRORS:
            detected_count += 1
        else:
            assert document["name"] == "a" and (document["w"] == np.arange(9) / 7).all()
    assert detected_count > len(blob) / 2


def test_pickled_objects_are_rejected():
    archive = io.BytesIO()
    np.savez(archive, json=np.array([{}], object))
    for blob in (archive.getvalue(), pickle.dumps({})):
        with pytest.raises(serialization.DECODING_ERRORS):
            serialization.unpack(blob)
