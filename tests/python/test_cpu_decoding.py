"""What the CPU provider does for decoders, on each instruction set and several thread counts."""

import numpy as np
import portml as pml
import pytest

TYPES = [np.float16, np.float32, np.float64]
TOLERANCES = {np.float16: 2e-3, np.float32: 2e-5, np.float64: 1e-12}


@pytest.fixture(scope="module", params=["baseline:1", "baseline:7", "avx2:2", "avx512:3"])
def device(request):
    isa, threads = request.param.split(":")
    try:
        return pml.Device(["cpu"], threads=int(threads), options={"cpu.isa": isa})
    except pml.UnsupportedError:
        pytest.skip(f"this processor lacks {isa}")


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_close(actual, expected):
    tolerance = TOLERANCES[actual.dtype.type]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def attend(device, query, key, value, mask, length=None, **fields):
    builder = pml.Builder(device)
    arrays = {"query": query, "key": key, "value": value, "mask": mask}
    if length is not None:
        arrays["length"] = np.full((1, 1, 1, 1), length, np.int32)
    inputs = [builder.input(name, array.dtype, array.shape) for name, array in arrays.items()]
    inputs[3] = inputs[3].broadcast_to((*query.shape[:3], key.shape[2]))
    output = builder.node("Attention", *inputs, **fields)
    return builder.compile({"output": output}).run(arrays)[0]


def spelled_out(query, key, value, mask):
    key, value = (x.astype(float).repeat(query.shape[1] // x.shape[1], 1) for x in (key, value))
    with np.errstate(invalid="ignore"):
        scores = query @ key.swapaxes(2, 3) + mask
        weights = np.exp(scores - scores.max(3, keepdims=True))
        return weights / weights.sum(3, keepdims=True) @ value


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("heads", "groups"), [(1, 1), (9, 3), (19, 1)])
@pytest.mark.parametrize("length", [1, 3, 450, 512])
def test_one_query_over_keys_that_threads_share(device, dtype, heads, groups, length):
    query = normal(dtype, 1, heads, 1, 24) / dtype(4)
    key, value = normal(dtype, 1, groups, 512, 24), normal(dtype, 1, groups, 512, 20)
    mask = normal(dtype, 1, 1, 1, 512)
    mask[..., : length * 2 // 3] = -np.inf
    expected = spelled_out(query, key[:, :, :length], value[:, :, :length], mask[..., :length])
    key[:, :, length:] = value[:, :, length:] = mask[..., length:] = np.nan
    assert_close(attend(device, query, key, value, mask, length), expected)


def test_a_nan_in_one_threads_keys_zeroes_the_row(device):
    query, key = normal(np.float32, 1, 2, 1, 16), normal(np.float32, 1, 2, 512, 16)
    mask = np.zeros((1, 2, 1, 512), np.float32)
    expected = spelled_out(query, key, key, mask)
    mask[0, 1, 0, 400], expected[0, 1] = np.nan, 0
    assert_close(attend(device, query, key, key, mask, zeroes_nan_rows=True), expected)


@pytest.mark.parametrize("hidden", [-np.inf, -1e30, -1e4])
@pytest.mark.parametrize("oddity", [None, "loud key", "nan key", "nan value", "nan mask"])
def test_skipping_masked_keys_changes_no_result(device, hidden, oddity):
    query = abs(normal(np.float32, 1, 2, 100, 8))
    key, value = normal(np.float32, 1, 1, 100, 8), normal(np.float32, 1, 1, 100, 5)
    seen = np.tri(100, dtype=bool) & ~np.tri(100, k=-40, dtype=bool)
    mask = np.where(seen, 0, hidden).astype(np.float32)[None, None]
    if oddity == "loud key":
        key[0, 0, 99] = 1e5
    elif oddity:
        {"nan key": key, "nan value": value, "nan mask": mask}[oddity][0, 0, 99, 1] = np.nan
    assert_close(attend(device, query, key, value, mask), spelled_out(query, key, value, mask))


def test_a_row_that_is_all_masked_by_a_number_weighs_its_keys_alike(device):
    query, value = normal(np.float32, 1, 1, 40, 8), normal(np.float32, 1, 1, 70, 8)
    mask = np.full((1, 1, 40, 70), np.finfo(np.float32).min)
    expected = np.broadcast_to(value.mean(2, keepdims=True), query.shape)
    assert_close(attend(device, query, value, value, mask), expected)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 13, 16, 90])
def test_rows_times_weights_at_every_count_of_panels(device, dtype, rows):
    builder, left = pml.Builder(device), normal(dtype, rows, 301) / dtype(16)
    x = builder.input("x", dtype, left.shape)
    matrices = [normal(dtype, 301, columns) for columns in (2, 9, 24, 40, 63, 90, 200, 515)]
    outputs = {str(i): builder.node("ActivationRelu", x @ w + w[0]) for i, w in enumerate(matrices)}
    for result, w in zip(builder.compile(outputs).run({"x": left}), matrices, strict=True):
        assert_close(result, np.maximum(left.astype(float) @ w + w[0], 0))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("index_type", [np.int32, np.uint32, np.int64, np.uint64])
def test_a_table_that_is_also_a_products_weights(device, dtype, index_type):
    builder, table = pml.Builder(device), normal(dtype, 77, 1019) / dtype(32)
    limits = np.iinfo(index_type)
    picks = {0: 0, 15: 15, 32: 32, 76: 76, 77: 76, limits.max: 76}
    if limits.min:
        picks |= {-1: 76, -77: 0, -78: 0, limits.min: 0}
    weights = builder.constant(table)
    tokens = builder.input("tokens", index_type, (1, len(picks)))
    rows = builder.node("Gather", weights, tokens, axis=0, index_dimensions=1)
    graph = builder.compile({"rows": rows, "logits": rows @ weights.transpose((1, 0))})
    gathered, logits = graph.run({"tokens": np.array([list(picks)], index_type)})
    np.testing.assert_array_equal(gathered, table[list(picks.values())])
    assert_close(logits, gathered.astype(float) @ table.T)
