"""Model files: the forms that exporters write, and bad ones."""

import hashlib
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
from onnx.numpy_helper import from_array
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


@pytest.mark.parametrize(
    "entries",
    [
        {"length": 0},
        {"offset": 0, "length": WEIGHT.nbytes},
        {"checksum": hashlib.sha1(WEIGHT.tobytes() + b"more").hexdigest()},
        {"basepath": "/where/it/was/saved"},
        {"prepacked_0": f"MatMul+1|{WEIGHT.nbytes};4;0"},
    ],
)
def test_every_field_of_external_data(tmp_path, device, entries):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes() + b"more")
    assert_product(with_external_data(tmp_path, "./w", **entries), device)


@pytest.mark.parametrize("one_file", [False, True])
def test_external_data_in_attributes_subgraphs_and_functions(tmp_path, device, one_file):
    model = parse("""g (float[2] x, bool c) => (y) {
        k = Constant<value = float[2] k {1, 2}>()
        a = Add(x, k)
        b = local.F(a)
        y = If(c) <then_branch = t () => (p) <float[2] w = {100, 200}> { p = Add(b, w) },
                   else_branch = e () => (q) { q = Neg(b) }>
    }
    <domain: "local", opset_import: ["": 21]> F (a) => (b) {
        k = Constant<value = float[2] f {10, 20}>()
        b = Add(a, k)
    }""")
    graph, function = model.graph, model.functions[0]
    tensors = [body.node[0].attribute[0].t for body in (graph, function)]
    for tensor in [*tensors, graph.node[3].attribute[0].g.initializer[0]]:
        tensor.CopyFrom(from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    settings = {"all_tensors_to_one_file": one_file, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **settings)
    assert sum(path.stat().st_size for path in tmp_path.iterdir() if path.name != "m.onnx") >= 24
    inputs = {"x": np.zeros(2, np.float32), "c": np.array(True)}
    assert pml.Session(tmp_path / "m.onnx", device=device).run(inputs)[0].tolist() == [111, 222]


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
        ("w", {"compression": "zstd"}, "external data with the key 'compression'"),
        ("", {}, "has no location"),
        ("pointer", {}, "external data 'pointer': it is a Git LFS pointer"),
    ],
)
def test_bad_external_data(tmp_path, device, location, entries, message):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    (tmp_path / "pointer").write_bytes(LFS_POINTER)
    with pytest.raises(pml.Error, match=message):
        pml.Session(with_external_data(tmp_path, location, **entries), device=device)


SPARSE = np.float32([[1, 0, 2], [0, 3, 0]])


def sum_with(nodes="", **weights):
    return parse(f"g (float[2,3] x) => (y) {{ {nodes} y = Add(x, w) }}", **weights)


def sparse(indices, values=(1, 2, 3), sizes=(2, 3), constant=False):
    parts = from_array(np.float32(values), "w"), from_array(np.asarray(indices))
    tensor, model = onnx.helper.make_sparse_tensor(*parts, sizes), sum_with()
    if constant:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], ["w"], sparse_value=tensor)
        )
    else:
        model.graph.sparse_initializer.append(tensor)
    return model


def with_weight(**fields):
    model = sum_with(w=SPARSE)
    model.graph.initializer.add(**fields)
    return model


def booleans(**fields):
    model = sum_with("w = Cast<to = 1>(b)")
    model.graph.initializer.add(name="b", data_type=onnx.TensorProto.BOOL, dims=[3], **fields)
    return model


def segment(begin, end):
    model = sum_with(w=SPARSE)
    model.graph.initializer[0].segment.MergeFrom(onnx.TensorProto.Segment(begin=begin, end=end))
    return model


def unused_string_input():
    model = with_weight(name="u", data_type=onnx.TensorProto.STRING, string_data=[b"a"])
    model.graph.input.append(onnx.helper.make_tensor_value_info("u", onnx.TensorProto.STRING, []))
    return model


def unused_function():
    function = '<domain: "local", opset_import: ["": 21]> F (a) => (b) { b = ImageDecoder(a) }'
    return parse(f"g (float[2,3] x) => (y) {{ y = Add(x, w) }} {function}", w=SPARSE)


def untyped_attributes():
    model = sum_with("""k = Constant<value = float[3,2] {-2, 0, 0, 3, -4, 0}>()
        t = Transpose<perm = [1, 0]>(k)
        r = LeakyRelu<alpha = -0.5>(t)
        w = Flatten<axis = 1>(r)""")
    for node in model.graph.node[:-1]:
        node.attribute[0].ClearField("type")
    return model


def output_of_no_type():
    model = sum_with(w=SPARSE)
    model.graph.output[0].type.denotation = "TENSOR"
    return model


WRITTEN = {
    "sparse, by position": (lambda: sparse([0, 2, 4]), SPARSE),
    "sparse, by coordinates": (lambda: sparse([[0, 0], [0, 2], [1, 1]]), SPARSE),
    "sparse, with narrow indices": (lambda: sparse(np.int8([0, 2, 4])), SPARSE),
    "sparse, with no value": (lambda: sparse(np.int64([]), []), 0),
    "a sparse Constant": (lambda: sparse([0, 2, 4], constant=True), SPARSE),
    "true as any byte": (lambda: booleans(raw_data=b"\xff\0\2"), [1, 0, 1]),
    "true as any integer": (lambda: booleans(int32_data=[256, 0, -1]), [1, 0, 1]),
    "one whole segment": (lambda: segment(0, 6), SPARSE),
    "the same initializer twice": (
        lambda: with_weight(name="w", data_type=1, dims=[2, 3], float_data=SPARSE.ravel()),
        SPARSE,
    ),
    "an unused initializer of rank 9": (lambda: sum_with(w=SPARSE, u=normal(*[1] * 9)), SPARSE),
    "an unused initializer with no data": (lambda: with_weight(name="u", data_type=1), SPARSE),
    "an unused string, listed as an input": (unused_string_input, SPARSE),
    "an unused function": (unused_function, SPARSE),
    "attributes without a type": (untyped_attributes, SPARSE),
    "an output of no type": (output_of_no_type, SPARSE),
}


def assert_adds(path, device, weight):
    (result,) = pml.Session(path, device=device).run(INPUTS)
    np.testing.assert_array_equal(result, INPUTS["x"] + np.float32(weight))


@pytest.mark.parametrize("form", WRITTEN)
def test_forms_that_writers_use(tmp_path, device, form):
    make, weight = WRITTEN[form]
    assert_adds(save(tmp_path, make()), device, weight)


def test_initializers_appended_to_the_file(tmp_path, device):
    more = onnx.ModelProto(graph=onnx.GraphProto(initializer=[from_array(SPARSE, "w")]))
    (tmp_path / "m.onnx").write_bytes(sum_with().SerializeToString() + more.SerializeToString())
    assert_adds(tmp_path / "m.onnx", device, SPARSE)


UNCLEAR = {
    "index 6 is out of range": lambda: sparse([0, 2, 6]),
    "index -1 is out of range": lambda: sparse([-1, 2, 4]),
    "index 3 is out of range": lambda: sparse([[0, 0], [0, 3], [1, 1]]),
    "do not fit together": lambda: sparse([0, 2]),
    "sparse tensors that fill 2 GiB": lambda: sparse([0, 2, 4], sizes=[60000, 60000]),
    "stored in segments": lambda: segment(6, 12),
    "'w' is given twice": lambda: with_weight(name="w", data_type=1, float_data=[1]),
    "'alpha' is given twice": lambda: sum_with("w = Elu<alpha = 1.0, alpha = 2.0>(x)"),
    "'x' is given twice": lambda: parse("g (float x, float x) => (y) { y = Neg(x) }"),
}


@pytest.mark.parametrize("message", UNCLEAR)
def test_unclear_forms_are_refused_at_open(tmp_path, device, message):
    with pytest.raises(pml.Error, match=message):
        pml.Session(save(tmp_path, UNCLEAR[message]()), device=device)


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
def test_a_snapshot_needs_no_temporary_folder(tmp_path, obstacle):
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
    variables = os.environ | {"TMPDIR": folder}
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
    model = parse("""g (float[2] x, bool c, float8e5m2[2] h) => (float[2] y) {
        a = local.Frobnicate(x)
        b = StringNormalizer(a)
        d = StringNormalizer(b)
        y = If(c) <then_branch = t () => (p) { p = ImageDecoder(d) },
                   else_branch = e () => (q) { q = Relu(d) }>
    }""")
    message = portml("explain", save(tmp_path, model), status=3).stderr
    for name in ("local.Frobnicate", "StringNormalizer", "ImageDecoder", "float8e5m2"):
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
    "ONNX Runtime's format": (lambda: b"\x14\0\0\0ORTM" + bytes(40), 3, "ONNX Runtime's own"),
    "cut short": (lambda: product().SerializeToString()[:3000], 1, "cut short"),
    "a length past the end": (lambda: b"\x3a\xff\xff\xff\xff\x07", 1, "cut short"),
    "more elements than data": (huge_claim, 1, "3600000000 elements, but its data has 1200"),
    "countless empty parts": (lambda: b"\x42\x00" * 30_000_000, 3, "more than"),
    "a function that calls itself": (calling_itself, 3, "over 64 deep"),
    "an endless loop": (endless_loop, 1, "never ends"),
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
