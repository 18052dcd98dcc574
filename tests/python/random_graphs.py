"""Seeded graphs over inputs with free axes. A size is a tuple: its value in each request."""

import math
import random

import numpy as np
from onnx_support import normal, parse

LARGEST = 6000


class Graph:
    def __init__(self, seed, requests, steps=None):
        self.steps = steps or STEPS
        self.random = random.Random(seed)
        self.lines, self.weights, self.shapes = [], {}, {}
        self.one = (1,) * len(requests)
        batch, rows, others = zip(*requests, strict=True)
        self.shapes = {"x": [batch, rows, self.fixed(4)], "z": [batch, others, self.fixed(4)]}

    def fixed(self, size):
        return (size,) * len(self.one)

    def ints(self, values):
        return self.weight(np.array(values, np.int64))

    def weight(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def node(self, operator, *inputs):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {operator}({', '.join(inputs)})")
        return name

    def size(self, x, axis):
        return self.node("Gather", self.node("Shape", x), self.ints(axis))

    def positions(self, x, axis):
        return self.node("Range", self.ints(0), self.size(x, axis), self.ints(1))

    def grow(self):
        """Adds one step on an earlier value, and returns its name, or None if it does not fit."""
        x = self.random.choice(list(self.shapes)[-4:])
        shape = list(self.shapes[x])
        made = self.random.choice(self.steps)(self, x, shape, self.random.randrange(len(shape)))
        if not made or not 1 <= len(made[1]) <= 5:
            return None
        if not all(0 < math.prod(sizes) <= LARGEST for sizes in zip(*made[1], strict=True)):
            return None
        self.shapes[made[0]] = made[1]
        return made[0]

    def model(self, step_count):
        outputs = []
        while len(outputs) < step_count:
            kept = len(self.lines)
            if name := self.grow():
                outputs.append(name)
            else:
                del self.lines[kept:]
        names = ", ".join(outputs[-3:])
        body = "\n".join(self.lines)
        text = f"g (float[B, S, 4] x, float[B, T, 4] z) => ({names}) {{\n{body}\n}}"
        return parse(text, **self.weights)


def each(function, *sizes):
    return tuple(map(function, *sizes))


def with_size(shape, axis, size):
    return [*shape[:axis], size, *shape[axis + 1 :]]


def unary(g, x, shape, axis):
    return g.node(g.random.choice(["Tanh", "Neg", "Sigmoid", "Sin"]), x), shape


def binary(g, x, shape, axis):
    def fits(other):
        pairs = zip(reversed(other), reversed(shape), strict=False)
        return len(other) <= len(shape) and all(a in (b, g.one) for a, b in pairs)

    other = g.random.choice([name for name, sizes in g.shapes.items() if fits(sizes)])
    return g.node(g.random.choice(["Add", "Mul", "Max"]), x, other), shape


def reduction(g, x, shape, axis):
    kind = g.random.choice(["Sum", "Mean", "Max", "Min", "L2", "LogSumExp", "Prod", "L1"])
    axes = {axis, g.random.randrange(len(shape))}
    result = g.node(f"Reduce{kind}", g.node("Tanh", x), g.ints(sorted(axes)))
    return result, [g.one if i in axes else size for i, size in enumerate(shape)]


def normalization(g, x, shape, axis):
    kind = g.random.choice(["Softmax", "LogSoftmax", "LpNormalization"])
    return g.node(f"{kind}<axis = {axis}>", g.node("Exp", g.node("Tanh", x))), shape


def running_sum(g, x, shape, axis):
    settings = f"reverse = {g.random.randrange(2)}, exclusive = {g.random.randrange(2)}"
    return g.node(f"CumSum<{settings}>", x, g.ints(axis)), shape


def greatest(g, x, shape, axis):
    places = g.node(f"ArgMax<axis = {axis}>", x)
    return g.node(f"GatherElements<axis = {axis}>", x, places), with_size(shape, axis, g.one)


def transposition(g, x, shape, axis):
    order = g.random.sample(range(len(shape)), len(shape))
    return g.node(f"Transpose<perm = {order}>", x), [shape[i] for i in order]


def merger(g, x, shape, axis):
    if axis + 1 == len(shape):
        return g.node("Unsqueeze", x, g.ints([axis])), [*shape[:axis], g.one, shape[axis]]
    tail = g.node(f"Shape<start = {axis + 2}>", x)
    sizes = g.node("Concat<axis = 0>", g.ints([0] * axis + [-1]), tail)
    merged = each(int.__mul__, shape[axis], shape[axis + 1])
    return g.node("Reshape", x, sizes), [*shape[:axis], merged, *shape[axis + 2 :]]


def volume(shape):
    return each(math.prod, zip(*shape, strict=True))


def reshape_like_another(g, x, shape, axis):
    like = g.random.choice([n for n, sizes in g.shapes.items() if volume(sizes) == volume(shape)])
    return g.node("Reshape", x, g.node("Shape", like)), g.shapes[like]


def joining(g, x, shape, axis):
    rest = with_size(shape, axis, None)
    fitting = [name for name, sizes in g.shapes.items() if with_size(sizes, axis, None) == rest]
    parts = [x, *g.random.choices([n for n in fitting if len(g.shapes[n]) > axis], k=2)]
    parts = parts[: g.random.randint(2, 3)]
    total = each(sum, zip(*(g.shapes[part][axis] for part in parts), strict=True))
    return g.node(f"Concat<axis = {axis}>", *parts), with_size(shape, axis, total)


def slicing(g, x, shape, axis):
    start, end = g.random.choice([(0, 99), (0, 3), (-1, 99), (-3, 99), (0, 1), (-9, 5)])
    step = g.random.choice([1, 1, 2, -1])
    if step < 0:
        start, end = -1, g.random.choice([-999, -4])
    bounds = [g.ints([number]) for number in (start, end, axis, step)]
    size = each(lambda n: len(range(n)[start:end:step]), shape[axis])
    return g.node("Slice", x, *bounds), with_size(shape, axis, size)


def slicing_by_a_size(g, x, shape, axis):
    limit = g.node("Shape<start = 1, end = 2>", "z")
    bounds = g.random.choice([(g.ints([0]), limit), (g.node("Neg", limit), g.ints([999999]))])
    size = each(min, shape[axis], g.shapes["z"][1])
    return g.node("Slice", x, *bounds, g.ints([axis])), with_size(shape, axis, size)


def padding(g, x, shape, axis):
    before, after = g.random.randrange(3), g.random.randrange(3)
    mode = g.random.choice(["constant", "constant", "edge"])
    inputs = g.ints([before, after]), g.weight(np.float32(0.5)), g.ints([axis])
    size = each(lambda n: n + before + after, shape[axis])
    return g.node(f'Pad<mode = "{mode}">', x, *inputs), with_size(shape, axis, size)


def stretching(g, x, shape, axis):
    sizes = [g.node("Shape<start = 1, end = 2>", "x"), g.ints([1] * len(shape))]
    grown = g.node("Unsqueeze", x, g.ints([0])), g.node("Concat<axis = 0>", *sizes)
    return g.node(g.random.choice(["Expand", "Tile"]), *grown), [g.shapes["x"][1], *shape]


def triangle(g, x, shape, axis):
    offset = g.random.choice([g.ints(1), g.node("Sub", g.size("z", 1), g.size("x", 1))])
    return len(shape) > 1 and (g.node(f"Trilu<upper = {axis % 2}>", x, offset), shape)


def swapped(g, x, rank):
    return g.node(f"Transpose<perm = {[*range(rank - 2), rank - 1, rank - 2]}>", x)


def product(g, x, shape, axis):
    if len(shape) < 2:
        return None
    bounded = g.node("Tanh", x)
    other = swapped(g, bounded, len(shape))
    return g.node("MatMul", other, bounded), [*shape[:-2], shape[-1], shape[-1]]


def attention(g, x, shape, axis):
    if len(shape) < 2:
        return None
    query = g.node("Tanh", x)
    scores = g.node("MatMul", query, swapped(g, g.node("Sin", x), len(shape)))
    mask = g.node("Cast<to = 1>", g.node("Neg", g.positions(x, len(shape) - 2)))
    weights = g.node("Softmax", g.node("Add", scores, mask))
    return g.node("MatMul", weights, query), shape


def gathering(g, x, shape, axis):
    if g.random.randrange(2):
        places, size = g.ints([0, -1]), g.fixed(2)
    else:
        places, size = g.node("Sub", g.ints(-1), g.positions(x, axis)), shape[axis]
    return g.node(f"Gather<axis = {axis}>", x, places), with_size(shape, axis, size)


def rows_backwards(g, x, shape, axis):
    places = g.node("Unsqueeze", g.node("Sub", g.ints(-1), g.positions(x, 0)), g.ints([1]))
    if axis % 2:
        return g.node("GatherND", x, places), shape
    return g.node("ScatterND", x, places, g.node("Cos", x)), shape


def scaling_by_a_size(g, x, shape, axis):
    size = g.random.choice([g.node("Size", x), g.size(x, axis)])
    return g.node("Div", x, g.node("Cast<to = 1>", size)), shape


def window(g, x, shape, axis):
    if len(shape) != 3:
        return None
    stride, kind = g.random.randint(1, 2), g.random.choice(["Conv", "MaxPool", "AveragePool"])
    settings = f"kernel_shape = [3], pads = [1, 1], strides = [{stride}]"
    size = each(lambda n: (n - 1) // stride + 1, shape[2])
    if kind != "Conv":
        settings += f", count_include_pad = {axis % 2}" * (kind == "AveragePool")
        return g.node(f"{kind}<{settings}>", x), [*shape[:2], size]
    if len(set(shape[1])) > 1:
        return None
    filters = g.weight(normal(2, shape[1][0], 3) / shape[1][0])
    return g.node(f"Conv<{settings}>", x, filters), [shape[0], g.fixed(2), size]


def selection(g, x, shape, axis):
    """Keeps every other slice, by a condition that only data gives."""
    zero = g.node(
        "Cast<to = 7>",
        g.node(
            "Less", g.node("ReduceMax<keepdims = 0>", g.node("Abs", x)), g.weight(np.float32(-1))
        ),
    )
    even = g.node("Equal", g.node("Mod", g.positions(x, axis), g.ints(2)), zero)
    size = each(lambda n: (n + 1) // 2, shape[axis])
    return g.node(f"Compress<axis = {axis}>", x, even), with_size(shape, axis, size)


STEPS = [
    unary, binary, reduction, normalization, running_sum, greatest, transposition, transposition,
    merger, reshape_like_another, joining, slicing, slicing_by_a_size, padding, stretching,
    triangle, product, attention, gathering, rows_backwards, scaling_by_a_size, window, selection,
]  # fmt: skip
