"""Usage: seeds.py FOLDER. Writes seeds for the manifest, .npy, tuning and ONNX fuzz targets."""

import io
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

OPSETS = (7, 13, onnx.defs.onnx_opset_version())
SHAPES = ([1, 2, 4, 4], [2, 2], [2], [], [2, 2, 2], [2, 2, 3, 3], [1])
TYPES = {
    "float": np.float32,
    "int64": np.int64,
    "bool": np.bool_,
    "uint8": np.uint8,
    "int32": np.int32,
}
ATTRIBUTES = {
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 0.5,
    AttributeProto.INTS: [1, 1],
    AttributeProto.FLOATS: [1.0, 1.0, 2.0, 2.0],
    AttributeProto.STRING: "ij,jk->ik",
    AttributeProto.TENSOR: numpy_helper.from_array(np.ones(1, np.float32)),
}


def manifests():
    least = {
        "format_version": 1,
        "name": "a",
        "abi_version": "1.0",
        "library_path": "./none.so",
        "version": "1",
        "data_types": ["float32", "int8"],
    }
    rest = {
        "pointer_bits": 64,
        "priority": -5,
        "device_kind": "gpu",
        "operators": {"Gemm": ["float32"], "Later": []},
    }
    yield json.dumps(least).encode()
    yield json.dumps(least | rest, indent=1).replace("\n", "\r\n").encode("utf-8-sig")


def arrays():
    for kind, shape, version in zip(
        ["<f4", ">f8", "|u1", "<f2", "|b1", ">i8", "<u2"], SHAPES, itertools.cycle([1, 2, 3])
    ):
        for order in "CF":
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, kind, order), (version, 0))
            yield file.getvalue()


def tunings():
    header = "portml gpu tuning 1\nprovider vulkan\ndevice Card\ndriver 1.0\n"
    problem = "matmul float16 m=128 n=384 k=384 batch=1 constant"
    for choice in (
        "matrix_units right_packed 64x32x128 part=32x32 slices=4 stages=1 split_k=2",
        "register_tiles native 64x64x16 part=4x4 slices=1 stages=2 split_k=1",
        "matrix_vector right_image 1x32x128 part=1x4 slices=16 stages=1 split_k=1",
    ):
        yield f"{header}{problem}: {choice}\n".encode()


def model_of(nodes, tensors, outputs, opset, **options):
    """The first tensor is an input with a free size, and the others are weights."""
    inputs, weights = [], []
    for name, array in tensors.items():
        if inputs:
            weights.append(numpy_helper.from_array(array, name))
            continue
        shape = ["n" if axis == 0 and size == 2 else size for axis, size in enumerate(array.shape)]
        inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
        )
    graph = helper.make_graph(
        nodes, "g", inputs, [helper.make_empty_tensor_value_info(name) for name in outputs], weights
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=imports, **options)


def element_type(formal):
    return next((kind for name, kind in TYPES.items() if f"tensor({name})" in formal.types), None)


def attributes_of(schema, every):
    values = {}
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type and every:
            values[name] = helper.get_attribute_value(attribute.default_value)
        elif (attribute.required or every) and int(attribute.type) in ATTRIBUTES:
            values[name] = ATTRIBUTES[int(attribute.type)]
    return values


def is_consistent(model):
    try:
        onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except (onnx.shape_inference.InferenceError, ValueError, RuntimeError):
        return False
    return True


def operator_models(schema, opset, every):
    """One node, with its required inputs and attributes or with every one, over trial shapes."""
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    formals = [formal for formal in schema.inputs if every or formal.option != optional]
    outputs = [f"y{index}" for index in range(len(schema.outputs) if every else 1)]
    for first, later in itertools.product(SHAPES[:5], [None, *SHAPES]):
        tensors = {
            f"x{index}": np.ones(
                later if index and later is not None else first, element_type(formal)
            )
            for index, formal in enumerate(formals)
        }
        node = helper.make_node(schema.name, list(tensors), outputs, **attributes_of(schema, every))
        yield model_of([node], tensors, outputs, opset)


def structured_models():
    """Shapes that are computed, a subgraph, a function, and weights that are stored otherwise."""
    node = helper.make_node
    tensors = {
        "x": np.ones([2, 3], np.float32),
        "w": np.ones([3, 3], np.float32),
        "i": np.array([1, 0]),
        "c": np.array(True),
    }
    branch = helper.make_graph(
        [node("Relu", ["x"], ["r"])], "b", [], [helper.make_empty_tensor_value_info("r")]
    )
    twice = helper.make_function(
        "local",
        "Twice",
        ["a"],
        ["b"],
        [node("Add", ["a", "a"], ["b"])],
        [helper.make_opsetid("", 13)],
    )
    for nodes in (
        [
            node("Shape", ["x"], ["s"]),
            node("Gather", ["s", "i"], ["t"]),
            node("Reshape", ["x", "t"], ["y"]),
        ],
        [node("Gemm", ["x", "w"], ["g"]), node("Erf", ["g"], ["e"]), node("Softmax", ["e"], ["y"])],
        [node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)],
        [node("Twice", ["x"], ["y"], domain="local")],
    ):
        yield model_of(nodes, tensors, ["y"], 13, functions=[twice])
    model = model_of([node("MatMul", ["x", "w"], ["y"])], tensors, ["y"], 13)
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("w", TensorProto.FLOAT, [3, 1], [1, 2, 3])
    )
    yield model
    # The target's file is named "input", so the model can be its own external data.
    external = TensorProto(
        name="w", data_type=TensorProto.FLOAT, dims=[3, 1], data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": "input", "offset": "4", "length": "12"}.items():
        external.external_data.add(key=key, value=value)
    model.graph.initializer[0].CopyFrom(external)
    yield model


QUANTIZED = (
    """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  f = DequantizeLinear(k, s)
    c = DequantizeLinear(b, s)  v = ConvTranspose<strides = [2]>(d, f, c)  r = Relu(v)
    p = QuantizeLinear(r, s, z)  y = com.microsoft.QLinearAdd(p, s, z, p, s, z, s)""",
    """q = QuantizeLinear<output_dtype = 22>(m, s)  w = DequantizeLinear<axis = 0>(q, s)
    y = MatMul(x, w)""",
    "y = com.microsoft.MatMulNBits<K = 16, N = 2, block_size = 16>(x, n, t)",
    "y = com.microsoft.GatherBlockQuantized<block_size = 16>(n, b, t)",
    "y = com.microsoft.Attention<num_heads = 1>(x, m)",
)


def quantized_models():
    arrays = {"s": np.float32(1), "z": np.uint8(3), "k": np.ones([2, 2, 3], np.int8)}
    arrays |= {"b": np.int32([1, 0]), "m": np.ones([16, 6], np.float32)}
    arrays |= {"n": np.ones([2, 8], np.uint8), "t": np.ones([2, 1], np.float32)}
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    for nodes in QUANTIZED:
        model = onnx.parser.parse_model(f"{header} g (float[N, 2, 16] x) => (y) {{ {nodes} }}")
        model.graph.initializer.extend(
            numpy_helper.from_array(x, name) for name, x in arrays.items()
        )
        yield model


def onnx_files():
    yield numpy_helper.from_array(np.ones([2, 3], np.float16)).SerializeToString()
    yield from (model.SerializeToString() for model in structured_models())
    yield from (model.SerializeToString() for model in quantized_models())
    seen = set()
    for latest, opset, every in itertools.product(
        onnx.defs.get_all_schemas(), OPSETS, (False, True)
    ):
        if latest.domain or not onnx.defs.has(latest.name, opset):
            continue
        schema = onnx.defs.get_schema(latest.name, opset)
        key = (schema.name, schema.since_version, every)
        if key not in seen and all(map(element_type, schema.inputs)):
            seen.add(key)
            model = next(filter(is_consistent, operator_models(schema, opset, every)), None)
            yield (model or next(operator_models(schema, opset, every))).SerializeToString()


def main(root):
    for target, seeds in {
        "manifest": manifests,
        "npy": arrays,
        "tuning": tunings,
        "onnx": onnx_files,
    }.items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds()):
            (root / target / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
