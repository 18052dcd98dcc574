"""Model files: the forms that exporters write, and bad ones."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import portml as pml
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_support import assert_close, assert_refused_quickly, normal, parse, save

WEIGHT = normal(3, 400)
INPUTS = {"x": normal(2, 3)}


@pytest.fixture(scope="module")
def device():
    return pml.Device(["cpu"])


def product():
    return parse("g (float[N,3] x) => (float[N,400] y) { y = MatMul(x, w) }", w=WEIGHT)


def assert_product(path, device):
    (result,) = pml.Session(path, device=device).run(INPUTS)
    np.testing.assert_allclose(result, INPUTS["x"] @ WEIGHT, atol=1e-5)


def with_external_data(folder, location, **entries):
    model = product()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    return save(folder, model)


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "float32",
        "float64",
    ],
)
def test_weights_in_typed_fields(tmp_path, device, dtype):
    values = np.array([-3, 0, 1, 100]).astype(dtype)
    code = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    model = parse("g () => (y) { y = Identity(w) }")
    model.graph.initializer.append(onnx.helper.make_tensor("w", code, [4], values))
    (result,) = pml.Session(save(tmp_path, model), device=device).run({})
    np.testing.assert_array_equal(result, values, strict=True)


def test_external_data_as_onnx_saves_it(tmp_path, device, monkeypatch):
    folder = tmp_path / "模型 a"
    folder.mkdir()
    onnx.save(product(), folder / "model.onnx", save_as_external_data=True, location="w.bin")
    assert_product(folder / "model.onnx", device)
    monkeypatch.chdir(folder)
    assert_product("model.onnx", device)


def test_external_data_in_a_subfolder_at_an_odd_offset(tmp_path, device):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"abc" + WEIGHT.tobytes())
    assert_product(with_external_data(tmp_path, "data/w", offset=3), device)


def test_external_data_in_a_download_cache(tmp_path, device):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(with_external_data(blobs, "weights"))
    (blobs / "12ab").write_bytes(WEIGHT.tobytes())
    (snapshot / "weights").symlink_to(blobs / "12ab")
    assert_product(snapshot / "model.onnx", device)


@pytest.mark.parametrize("route", ["parent", "absolute", "link", "longer name"])
def test_external_data_elsewhere_is_refused(tmp_path, device, route):
    outside = tmp_path / "model-other" / "w" if route == "longer name" else tmp_path / "w"
    outside.parent.mkdir(exist_ok=True)
    outside.write_bytes(WEIGHT.tobytes())
    location = {"absolute": outside, "link": "link"}.get(
        route, f"../{outside.relative_to(tmp_path)}"
    )
    path = with_external_data(tmp_path / "model", location)
    (tmp_path / "model/link").symlink_to(outside)
    with pytest.raises(pml.InvalidArgumentError, match="tensor 'w'.* outside the model's folder"):
        pml.Session(path, device=device)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent", {}, "cannot find its external data 'absent'"),
        ("w", {"offset": 1}, "run past the end of 'w'"),
        ("w", {"offset": 2**64 - 1}, "run past the end of 'w'"),
        ("w", {"offset": -4}, "'-4' is not a count"),
        ("w", {"length": 40}, "1200 elements, but its data has 10"),
    ],
)
def test_bad_external_data(tmp_path, device, location, entries, message):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    with pytest.raises(pml.Error, match=message):
        pml.Session(with_external_data(tmp_path, location, **entries), device=device)


def save_scaled(folder, scale, rows, external):
    """Its weights are packed, used in place and folded, the last anew for each length."""
    text = """g (float[N,32] x) => (y) {
        n = Shape<end = 1>(x)
        p = Slice(table, zero, n)
        s = Add(x, p)
        m = MatMul(s, w)
        y = Add(m, b)
    }"""
    table, w, b = (scale * normal(*shape) for shape in [(rows, 32), (32, rows), (rows,)])
    folder.mkdir()
    model = parse(text, table=table, w=w, b=b, zero=[0])
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="data")
    return lambda x: (x + table[: len(x)]) @ w + b


CHANGES = {
    "overwritten": lambda path, other: shutil.copyfile(other, path),
    "truncated": lambda path, other: os.truncate(path, 0),
    "deleted": lambda path, other: path.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("rows", [64, 4096])
def test_a_session_outlives_its_files(tmp_path, provider, change, external, rows):
    old, new = tmp_path / "old", tmp_path / "new"
    expected = save_scaled(old, 1, rows, external)
    save_scaled(new, 2, rows, external)
    used, unused = (pml.Session(old / "model.onnx", [provider], variant_limit=1) for _ in range(2))
    used.run({"x": normal(1, 32)})
    assert sorted(os.listdir(old)) == sorted(os.listdir(new))
    for path in old.iterdir():
        CHANGES[change](path, new / path.name)
    for session, length in itertools.product([used, unused], [1, 50, 1]):
        x = normal(length, 32)
        assert_close(session.run({"x": x}), [expected(x)])


@pytest.mark.parametrize("obstacle", ["no such folder", "a memory folder", "a file size limit"])
def test_a_snapshot_needs_no_temporary_folder(tmp_path, build, obstacle):
    expected = save_scaled(tmp_path / "old", 1, 4096, external=True)
    script = """if True:
        import os, resource, signal, sys, numpy, portml
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        if sys.argv[1] == "a file size limit":
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        session = portml.Session("old/model.onnx", ["cpu"], variant_limit=1)
        os.truncate("old/data", 0)
        for length in (1, 50):
            (y,) = session.run({"x": numpy.ones((length, 32), "float32")})
        sys.stdout.buffer.write(y)
    """
    folder = "/dev/shm" if obstacle == "a memory folder" else str(tmp_path / "absent")
    variables = os.environ | {"TMPDIR": folder, "PYTHONPATH": str(build / "python")}
    command = [sys.executable, "-c", script, obstacle]
    output = subprocess.check_output(command, env=variables, cwd=tmp_path)
    assert_close([np.frombuffer(output, np.float32).reshape(50, -1)], [expected(np.ones((50, 32)))])


@pytest.mark.parametrize("map_files", [False, True])
def test_files_are_mapped_only_on_request(tmp_path, device, map_files):
    expected = save_scaled(tmp_path / "old", 1, 4096, external=True)
    session = pml.Session(tmp_path / "old/model.onnx", device=device, map_files=map_files)
    assert_close(session.run({"x": normal(2, 32)}), [expected(normal(2, 32))])
    assert (str(tmp_path / "old/data") in Path("/proc/self/maps").read_text()) == map_files


def test_one_message_lists_all_that_is_missing(tmp_path, portml):
    model = parse("""g (float[2] x, bool c, bfloat16[2] h) => (float[2] y) {
        a = local.Frobnicate(x)
        b = StringNormalizer(a)
        d = StringNormalizer(b)
        y = If(c) <then_branch = t () => (p) { p = ImageDecoder(d) },
                   else_branch = e () => (q) { q = Relu(d) }>
    }""")
    message = portml("explain", save(tmp_path, model), status=3).stderr
    for name in ("local.Frobnicate", "StringNormalizer", "ImageDecoder", "bfloat16"):
        assert message.count(name) == 1
    assert "Relu" not in message


def test_a_newer_opset_is_refused(tmp_path, device):
    model = parse("g (float[2] x) => (y) { y = Relu(x) }", opset=99)
    with pytest.raises(pml.UnsupportedError, match="opset 99"):
        pml.Session(save(tmp_path, model), device=device)


def test_every_truncation_is_refused(tmp_path, device):
    whole = parse("g (float[2] x) => (y) { y = Add(x, w) }", w=normal(2))
    del whole.opset_import[1:]
    data = whole.SerializeToString()
    for size in range(len(data)):
        (tmp_path / "cut.onnx").write_bytes(data[:size])
        with pytest.raises(pml.InvalidArgumentError, match="cut.onnx: not a valid ONNX file"):
            pml.Session(tmp_path / "cut.onnx", device=device)


DAMAGED = parse(
    """g (float[1,2,5,5] x) => (y) {
        c = Conv<pads = [1,1,1,1], strides = [2,2]>(x, w)
        p = MaxPool<kernel_shape = [2,2]>(c)
        t = Transpose<perm = [0,2,3,1]>(p)
        r = Reshape(t, shape)
        j = Concat<axis = 1>(r, r)
        y = Softmax(j)
    }""",
    w=normal(1, 2, 3, 3),
    shape=[2, -1],
).SerializeToString()


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.integers(0, len(DAMAGED) - 1), st.integers(0, 255), max_size=2))
def test_damaged_files_run_or_get_a_message(tmp_path_factory, device, changes):
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.unlink(missing_ok=True)
    path.write_bytes(bytes(changes.get(index, byte) for index, byte in enumerate(DAMAGED)))
    try:
        results = pml.Session(path, device=device).run({"x": normal(1, 2, 5, 5)})
        assert results
    except pml.Error as error:
        assert changes
        assert str(error)


def huge_claim():
    model = product()
    model.graph.initializer[0].dims[:] = [60000, 60000]
    return model.SerializeToString()


def calling_itself():
    function = '<domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }'
    return parse(f"g (float[2] x) => (y) {{ y = local.F(x) }} {function}").SerializeToString()


def endless_loop():
    return parse("""g (float[2] x) => (y) { y = Loop("", "", x) <body = b (i, c, v) => (d, w) {
        d = Identity(c)
        w = Neg(v)
    }> }""").SerializeToString()


def huge_result():
    text = "g (float[1] x) => (y) { y = Expand(x, shape) }"
    return parse(text, shape=[100000, 100000]).SerializeToString()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 90000000\n"
REFUSED = {
    "empty": (lambda: b"", 1, "holds no graph"),
    "a web page": (lambda: b"<!DOCTYPE html><html></html>", 1, "not a valid ONNX file"),
    "a Git LFS pointer": (lambda: LFS_POINTER, 1, "Git LFS"),
    "cut short": (lambda: product().SerializeToString()[:3000], 1, "cut short"),
    "a length past the end": (lambda: b"\x3a\xff\xff\xff\xff\x07", 1, "cut short"),
    "more elements than data": (huge_claim, 1, "3600000000 elements, but its data has 1200"),
    "countless empty parts": (lambda: b"\x42\x00" * 30_000_000, 3, "more than"),
    "a function that calls itself": (calling_itself, 3, "over 64 deep"),
    "an endless loop": (endless_loop, 3, "unrolls to over"),
    "a huge result": (huge_result, 3, "a tensor as large as"),
}


def explain(path):
    return ["explain", path, "--provider", "cpu"]


@pytest.mark.parametrize("kind", REFUSED)
def test_bad_files_are_refused_in_a_second_and_a_gigabyte(portml, tmp_path, kind):
    contents, status, message = REFUSED[kind]
    (tmp_path / "bad.onnx").write_bytes(contents())
    assert_refused_quickly(portml, explain(tmp_path / "bad.onnx"), status, message)


def test_an_oversized_file_is_refused_unread(portml, tmp_path):
    with open(tmp_path / "big.onnx", "wb") as file:
        file.truncate(3 << 30)
    assert_refused_quickly(portml, explain(tmp_path / "big.onnx"), 1, "2 GiB")


def test_missing_files_and_folders(tmp_path, device):
    with pytest.raises(pml.NotFoundError, match="absent.onnx"):
        pml.Session(tmp_path / "absent.onnx", device=device)
    with pytest.raises(pml.FileError, match="directory"):
        pml.Session(tmp_path, device=device)
