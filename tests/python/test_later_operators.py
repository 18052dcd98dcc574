"""The operators that complete DirectML's feature level 6.4, against published values and ONNX
Runtime. Conformance covers their types and layouts; this ties its definitions to others'."""

import numpy as np
import portml
import pytest
from onnx_support import assert_close, normal, parse, reference_session

ALL_ONES = 0xFFFFFFFF


@pytest.fixture(scope="module")
def run(provider):
    """Every output of one operator, whose inputs change at run time."""
    device = portml.Device(provider, fallback=False)

    def run_operator(operator, *arrays, **fields):
        builder = portml.Builder(device)
        given = {f"x{slot}": array for slot, array in enumerate(arrays) if array is not None}
        values = {name: builder.input(name, a.dtype, a.shape) for name, a in given.items()}
        inputs = [values.get(f"x{slot}") for slot in range(len(arrays))]
        outputs = builder.node_outputs(operator, *inputs, **fields)
        return builder.compile({f"y{i}": y for i, y in enumerate(outputs)}).run(given)

    return run_operator


def onnxruntime_gives(text, **inputs):
    return reference_session(parse(text).SerializeToString()).run(None, inputs)


@pytest.mark.parametrize(
    ("state", "block"),
    [
        ([0] * 6, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([ALL_ONES] * 6, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_its_known_answers(run, state, block):
    fields = {"output": portml.Tensor(np.uint32, (9,)), "generator_type": "philox_4x32_10"}
    bits, after = run("RandomGenerator", np.uint32(state), **fields)
    assert bits[:4].tolist() == block
    counters = [
        int.from_bytes(np.uint32(words[:4]).tobytes(), "little") for words in (state, after)
    ]
    assert (counters[1] - counters[0]) % 2**128 == 3
    assert after[4:].tolist() == state[4:]


def test_nonzero_and_unpooling_agree_with_numpy(run):
    x = np.where(normal(3, 5, 7) > 0.5, normal(3, 5, 7, seed=1), -0.0).astype(np.float32)
    count, coordinates = run("NonZeroCoordinates", x)
    assert coordinates[: count.item()].tolist() == np.argwhere(x).tolist()
    at = np.flatnonzero(x).astype(np.uint32)
    (restored,) = run("MaxUnpooling", x.ravel()[at], at, output=portml.Tensor(x.dtype, x.shape))
    assert np.array_equal(restored, x)


def test_fold_is_col2im_and_unfold_its_transpose(run):
    window = {"window_sizes": (3, 2), "strides": (2, 1), "dilations": (1, 2)}
    window |= {"start_padding": (1, 0), "end_padding": (1, 1)}
    columns, image = normal(2, 18, 16), normal(2, 3, 7, 5)
    (folded,) = run("Fold", columns, output=portml.Tensor(np.float32, image.shape), **window)
    expected = onnxruntime_gives(
        """g (float[2,18,16] x) => (y) <int64[2] image = {7, 5}, int64[2] block = {3, 2}> {
          y = Col2Im<strides = [2, 1], dilations = [1, 2], pads = [1, 0, 1, 1]>(
            x, image, block) }""",
        x=columns,
    )
    assert_close([folded], expected, 1e-6)
    (unfolded,) = run("Unfold", image, **window)
    assert np.vdot(unfolded, columns) == pytest.approx(np.vdot(image, folded), rel=1e-4)


@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_is_onnxs(run, ratio):
    x, images = normal(2, 20, 30, 40), np.int64([1, 0, 1, 0])
    regions = np.float32([[3, 5, 140, 99], [-30, 60, 50, 170], [8, 8, 64, 36], [20, 20, 21, 22]])
    aligned = run(
        "RoiAlign1",
        x,
        regions,
        images,
        output=portml.Tensor(np.float32, (4, 20, 7, 7)),
        reduction_function="average",
        interpolation_mode="linear",
        spatial_scale_x=0.25,
        spatial_scale_y=0.25,
        input_pixel_offset=0.5,
        output_pixel_offset=-0.5,
        out_of_bounds_input_value=0,
        minimum_samples_per_output=ratio,
        maximum_samples_per_output=ratio or ALL_ONES,
    )
    text = f"""g (float[2,20,30,40] x, float[4,4] regions, int64[4] images) => (y) {{
      y = RoiAlign<output_height = 7, output_width = 7, spatial_scale = 0.25,
                   sampling_ratio = {ratio}>(x, regions, images) }}"""
    assert_close(aligned, onnxruntime_gives(text, x=x, regions=regions, images=images))


@pytest.mark.parametrize("corner", [1e30, np.inf, np.nan])
def test_a_wild_region_has_few_samples_on_the_image(run, corner):
    (aligned,) = run(
        "RoiAlign",
        np.ones((1, 1, 8, 8), np.float32),
        np.float32([[-corner, -corner, corner, corner]]),
        np.uint32([0]),
        output=portml.Tensor(np.float32, (1, 1, 2, 2)),
        reduction_function="average",
        interpolation_mode="linear",
        spatial_scale_x=1,
        spatial_scale_y=1,
        out_of_bounds_input_value=5,
        minimum_samples_per_output=1,
        maximum_samples_per_output=ALL_ONES,
    )
    assert aligned == pytest.approx(np.full((1, 1, 2, 2), 5))


def test_antialiasing_is_onnxs(run):
    x = normal(1, 3, 40, 64)
    small = run(
        "Resample3",
        x,
        interpolation_mode="linear",
        rounding_direction="increasing",
        scales=(1, 1, 0.25, 0.375),
        input_pixel_offsets=[0.5] * 4,
        output_pixel_offsets=[-0.5] * 4,
        antialiased=True,
    )
    text = """g (float[1,3,40,64] x) => (y) <float[4] scales = {1, 1, 0.25, 0.375}> {
      y = Resize<mode = "linear", antialias = 1>(x, , scales) }"""
    assert_close(small, onnxruntime_gives(text, x=x))


def test_multihead_attention_is_microsofts(run):
    inputs = {"q": normal(2, 3, 32), "k": normal(2, 3, 32, seed=1), "v": normal(2, 3, 32, seed=2)}
    inputs |= {"bias": normal(96), "lengths": np.int32([8, 6]), "extra": normal(2, 4, 3, 8)}
    inputs |= {"old_k": normal(2, 4, 5, 8), "old_v": normal(2, 4, 5, 8, seed=1)}
    arrays = list(inputs.values())
    results = run(
        "MultiheadAttention",
        *arrays[:3],
        *[None] * 3,
        *arrays[3:],
        output=portml.Tensor(np.float32, (2, 3, 32)),
        scale=8**-0.5,
        mask_filter_value=-10000,
        head_count=4,
        mask_type="key_sequence_length",
    )
    text = """g (float[2,3,32] q, float[2,3,32] k, float[2,3,32] v, float[96] bias,
        int32[2] lengths, float[2,4,3,8] extra, float[2,4,5,8] old_k, float[2,4,5,8] old_v)
        => (y, all_k, all_v) {
      y, all_k, all_v = com.microsoft.MultiHeadAttention<num_heads = 4>(
        q, k, v, bias, lengths, extra, old_k, old_v) }"""
    assert_close(results, onnxruntime_gives(text, **inputs))


def test_caches_work_as_in_group_query_attention(run):
    inputs = {"q": normal(2, 1, 64), "k": normal(2, 1, 32), "v": normal(2, 1, 32, seed=1)}
    inputs |= {"old_k": normal(2, 2, 9, 16), "old_v": normal(2, 2, 9, 16, seed=1)}
    inputs |= {"lengths": np.int32([6, 3])}
    arrays = list(inputs.values())
    y, keys, _ = run(
        "MultiheadAttention1",
        *arrays[:3],
        *[None] * 6,
        *arrays[3:],
        output=portml.Tensor(np.float32, (2, 1, 64)),
        scale=0.25,
        mask_filter_value=-10000,
        query_head_count=4,
        key_value_head_count=2,
        mask_type="none",
    )
    text = """g (float[2,1,64] q, float[2,1,32] k, float[2,1,32] v, float[2,2,9,16] old_k,
        float[2,2,9,16] old_v, int32[2] lengths) => (y, all_k, all_v) <int32 total = {7}> {
      y, all_k, all_v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
        q, k, v, old_k, old_v, lengths, total) }"""
    wanted, wanted_keys, _ = onnxruntime_gives(text, **inputs)
    assert_close([y, keys[:, :, :4]], [wanted, wanted_keys[:, :, :4]])
