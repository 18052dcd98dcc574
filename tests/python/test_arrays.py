"""portml.Array."""

import gc

import numpy as np
import portml
import pytest
from onnx_support import normal, parse, save

NEGATE = "g (float[A, B, C] x) => (y, same) { y = Neg(x)\n same = Identity(x) }"
KEYS = [
    0, -1, (1, 2), (1, 2, 3), slice(1, None), (slice(None), -1), (..., 2), (0, ..., slice(1, 4, 2)),
    (None, 1), (slice(None, None, -1), None, slice(4, 0, -2)), slice(2, 2), ..., (), [2, 0],
    (np.int64(1), np.array([0, 0])), True, (..., 0, 1, 2),
]  # fmt: skip


@pytest.fixture(scope="module")
def session(tmp_path_factory, provider):
    return portml.Session(save(tmp_path_factory.mktemp("model"), parse(NEGATE)), [provider])


@pytest.fixture(scope="module")
def roomy(session):
    """An array with spare room on every axis, and its values."""
    session.run({"x": normal(2, 2, 2)})
    return session.run({"x": normal(3, 5, 21)}, resident=True)[0], -normal(3, 5, 21)


def test_an_array_is_read_as_numpy_would(roomy):
    array, values = roomy
    assert (array.shape, array.dtype, array.ndim, len(array)) == ((3, 5, 21), np.float32, 3, 3)
    np.testing.assert_array_equal(np.asarray(array), values, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(array), values, strict=True)
    for key in KEYS:
        np.testing.assert_array_equal(array[key], values[key], strict=True, err_msg=str(key))
    for key in [3, (0, -6), (0, 0, 0, 0), (..., ...)]:
        with pytest.raises(IndexError):
            array[key]


def test_named_outputs_come_to_the_host_while_the_others_stay(session):
    x = normal(2, 3, 4)
    for to_host, kinds in [
        (["y"], [np.ndarray, portml.Array]),
        ("same", [portml.Array, np.ndarray]),
    ]:
        outputs = session.run({"x": x}, resident=True, to_host=to_host)
        assert list(map(type, outputs)) == kinds
        np.testing.assert_array_equal(outputs, [-x, x])
    with pytest.raises(portml.InvalidArgumentError, match="there is no output 'z'"):
        session.run({"x": x}, resident=True, to_host=["z"])


def test_what_is_read_is_a_copy(roomy):
    array, values = roomy
    np.asarray(array)[...] = 0
    np.testing.assert_array_equal(array, values)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(array, copy=False)


def test_an_output_that_is_an_input_does_not_follow_it(session):
    x = normal(2, 2, 2)
    same = session.run({"x": x}, resident=True)[1]
    x[...] = 0
    np.testing.assert_array_equal(same, normal(2, 2, 2))


def test_arrays_go_to_any_session_and_outlive_their_own(tmp_path, session, roomy):
    array, values = roomy
    other = portml.Session(save(tmp_path, parse(NEGATE)), ["cpu"])
    there, same = other.run({"x": array}, resident=True)
    del other
    gc.collect()
    np.testing.assert_array_equal(same, values)
    np.testing.assert_array_equal(session.run({"x": there})[0], values)
    np.testing.assert_array_equal(session.run({"x": array})[1], values)


@pytest.mark.parametrize("value", [np.float16(2), np.zeros((2, 0), np.int8), [True, False, True]])
def test_an_array_can_be_made_of_any_tensor(session, value):
    np.testing.assert_array_equal(portml.Array(value, session.device), value, strict=True)


def test_an_array_of_the_wrong_type_is_refused(session):
    with pytest.raises(portml.InvalidArgumentError, match="input 'x' is float64"):
        session.run({"x": portml.Array(np.zeros((2, 2, 2)), session.device)})
