"""Fourier transforms, determinants, recurrent layers and random numbers."""

import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, normal, parse, reference_session


def session(model, provider, **options):
    device = pml.Device([provider], fallback=False)
    return pml.Session(model.SerializeToString(), device=device, **options)


def parts(x):
    return np.stack([x.real, x.imag], -1)


@pytest.mark.parametrize("length", [1, 64, 134, 400, 61 * 59, 8191])
def test_transforms_of_any_length_agree_with_numpy(provider, length):
    model = parse(
        f"""g (float[2, {length}, 1] x, float[2, {length}, 2] z) => (half, inverse, back) {{
          half = DFT<onesided = 1>(x)
          inverse = DFT<inverse = 1>(z)
          back = DFT<inverse = 1, onesided = 1>(half, length)
        }}""",
        length=np.int64(length),
    )
    x, z = normal(2, length, 1), normal(2, length, 2)
    half, inverse = np.fft.rfft(x[..., 0].astype(float)), np.fft.ifft(z.astype(float) @ [1, 1j])
    results = session(model, provider).run({"x": x, "z": z})
    assert_close(results, [parts(half), parts(inverse), x], 2e-6)


def test_the_work_of_a_transform_grows_as_n_log_n():
    def work(length):
        model = parse(f"g (float[1, {length}, 2] z) => (y) {{ y = DFT(z) }}")
        return sum(k.flops for k in session(model, "cpu").kernels({"z": normal(1, length, 2)}))

    assert work(2**16) < 40 * work(2**12)
    assert work(65521) < 8 * work(2**16)


def test_short_time_transforms_serve_changing_lengths(provider):
    model = parse(
        "g (float[1, n, 1] x) => (y) { y = STFT(x, step, window) }",
        step=np.int64(160),
        window=np.hanning(400).astype(np.float32),
    )
    ours, theirs = session(model, provider), reference_session(model.SerializeToString())
    for length in [*range(4000, 3000, -97), 400]:
        inputs = {"x": normal(1, length, 1)}
        assert_close(ours.run(inputs), theirs.run(None, inputs))
    assert ours.compilation_count < 6
    with pytest.raises(pml.InvalidArgumentError, match="do not fit a signal of 399"):
        ours.run({"x": normal(1, 399, 1)})


def test_the_phase_of_an_absent_frequency_is_zero(provider):
    model = parse(
        """g (float[1, n, 1] x, float[1, m, 3] plain) => (phase, other) {
          spectrum = STFT(x, four, "", four)
          real = Gather<axis = 3>(spectrum, zero)
          imaginary = Gather<axis = 3>(spectrum, one)
          slope = Div(imaginary, real)
          phase = Atan(slope)
          other_slope = Div(plain, plain)
          other = Atan(other_slope)
        }""",
        **{name: np.int64(value) for name, value in {"zero": 0, "one": 1, "four": 4}.items()},
    )
    x = np.float32([3, 3, 3, 3, 1, 0, 0, 1, 0, 1, 0, 0]).reshape(1, -1, 1)
    phase, other = session(model, provider).run({"x": x, "plain": np.zeros((1, 3, 3), np.float32)})
    np.testing.assert_allclose(phase[0, :2], [[0, 0, 0], [0, np.pi / 4, 0]], 1e-6)
    np.testing.assert_allclose(abs(phase[0, 2]), [0, np.pi / 2, 0], 1e-6)
    assert np.isnan(other).all()


def test_determinants_pivot(provider):
    x = normal(4, 7, 7)
    x[1, 0, 0], x[2, :, 3], x[3] = 0, 0, np.eye(7)[::-1]
    (result,) = session(parse("g (float[4, 7, 7] x) => (y) { y = Det(x) }"), provider).run({"x": x})
    np.testing.assert_allclose(result, np.linalg.det(x.astype(float)), 1e-5)


RANDOM = """g (float[n] x) => (normal, uniform, other, hits, classes) {
  normal = RandomNormalLike<mean = 3.0, scale = 2.0, seed = 1.0>(x)
  uniform = RandomUniform<low = -1.0, high = 3.0, shape = [20000], seed = 1.0>()
  other = RandomUniform<low = -1.0, high = 3.0, shape = [20000]>()
  hits = Bernoulli<seed = 2.0>(x)
  classes = Multinomial<sample_size = 20000, seed = 3.0>(logits)
}"""


def test_random_numbers_have_their_distributions_and_are_fresh_in_each_run(provider):
    chances = np.float32([0.1, 0, 0.6, 0.3, 0])
    with np.errstate(divide="ignore"):
        model = parse(RANDOM, 22, logits=np.log(chances)[None])
    inputs = {"x": np.full(20000, 0.25, np.float32)}
    ours = session(model, provider)
    first, second = ours.run(inputs), ours.run(inputs)
    gauss, uniform, _, hits, classes = first
    quantiles = np.quantile(gauss, [0.0228, 0.1587, 0.5, 0.8413, 0.9772])
    np.testing.assert_allclose(quantiles, [-1, 1, 3, 5, 7], atol=0.12)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.05)
    assert abs(np.corrcoef(gauss, uniform)[0, 1]) < 0.03
    assert abs(hits.mean() - 0.25) < 0.01
    np.testing.assert_allclose(np.bincount(classes[0], minlength=5) / 20000, chances, 0.06)
    assert not any(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
    again = session(model, provider).run(inputs)
    assert [np.array_equal(a, b) for a, b in zip(first, again, strict=True)] == [1, 1, 0, 1, 1]


def test_a_draw_is_one_value_on_both_sides_of_a_cut_and_fresh_in_each_step():
    model = parse(
        """g (int64 steps) => (before, after, drawn) {
          noise = RandomNormal<shape = [8]>()
          before = Identity(noise)
          drawn = Loop(steps, "") <body = b (int64 i, bool go) => (bool on, float[8] each) {
            on = Identity(go)
            each = RandomUniform<shape = [8], seed = 1.0>()
          }>
          after = Neg(noise)
        }"""
    )
    before, after, drawn = session(model, "cpu").run({"steps": 5})
    np.testing.assert_array_equal(before, -after)
    assert len(np.unique(drawn)) == 40


@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_clip_and_serve_changing_lengths(provider, cell, gates):
    model = parse(
        f"""g (float[t, 2, 5] x) => (y, last) {{
          y, last = {cell}<hidden_size = 6, direction = "bidirectional", clip = 0.7>(x, w, r)
        }}""",
        w=normal(2, 6 * gates, 5),
        r=normal(2, 6 * gates, 6),
    )
    ours, theirs = session(model, provider), reference_session(model.SerializeToString())
    for steps in range(16, 8, -1):
        inputs = {"x": normal(steps, 2, 5)}
        assert_close(ours.run(inputs), theirs.run(None, inputs))
    assert ours.compilation_count < 4
