"""Trains the small convolutional network of digits.onnx, and writes samples.txt as samples.npy.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, CC BY 4.0), as scikit-learn ships it. Needs numpy, onnx and scikit-learn.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits

Array = NDArray[Any]
Weights = dict[str, Array]

FOLDER = Path(__file__).parent
INK = {".": 0.0, "+": 0.5, "#": 1.0}
SHAPES = {"w1": (16, 1, 3, 3), "w2": (32, 16, 3, 3), "w3": (10, 512)}
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
digits (float[batch, 1, 8, 8] image) => (float[batch, 10] probabilities) {
  [conv1] a = Conv<pads = [1, 1, 1, 1]>(image, w1, b1)
  [relu1] b = Relu(a)
  [conv2] c = Conv<pads = [1, 1, 1, 1]>(b, w2, b2)
  [relu2] d = Relu(c)
  [pool] e = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(d)
  [flatten] f = Flatten(e)
  [classify] g = Gemm<transB = 1>(f, w3, b3)
  [softmax] probabilities = Softmax(g)
}
"""


def windows(images: Array) -> Array:
    return sliding_window_view(np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))


def convolve(images: Array, filters: Array) -> Any:
    return np.einsum("nchwij,ocij->nohw", windows(images), filters, optimize=True)


def forward(weights: Weights, images: Array) -> tuple[Array, Array, Array, Array]:
    first = np.maximum(convolve(images, weights["w1"]) + weights["b1"][:, None, None], 0)
    second = np.maximum(convolve(first, weights["w2"]) + weights["b2"][:, None, None], 0)
    pooled = second.reshape(-1, 32, 4, 2, 4, 2).mean((3, 5)).reshape(-1, 512)
    scores = pooled @ weights["w3"].T + weights["b3"]
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return first, second, pooled, odds / odds.sum(1, keepdims=True)


def gradients(weights: Weights, images: Array, labels: Array) -> Weights:
    """Of the mean cross-entropy."""
    first, second, pooled, probabilities = forward(weights, images)
    at_scores = (probabilities - np.eye(10)[labels]) / len(labels)
    at_pooled = (at_scores @ weights["w3"]).reshape(-1, 32, 4, 4)
    at_second = at_pooled.repeat(2, 2).repeat(2, 3) / 4 * (second > 0)
    at_first = convolve(at_second, weights["w2"].swapaxes(0, 1)[..., ::-1, ::-1]) * (first > 0)
    result = {"w3": at_scores.T @ pooled, "b3": at_scores.sum(0)}
    for layer, source, error in ((1, images, at_first), (2, first, at_second)):
        result[f"w{layer}"] = np.einsum("nchwij,nohw->ocij", windows(source), error, optimize=True)
        result[f"b{layer}"] = error.sum((0, 2, 3))
    return result


def train(images: Array, labels: Array, steps: int = 1500) -> Weights:
    random = np.random.default_rng(0)
    weights: Weights = {}
    for name, shape in SHAPES.items():
        weights[name] = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights[name.replace("w", "b")] = np.zeros(shape[0])
    velocities = {name: np.zeros_like(value) for name, value in weights.items()}
    for step in range(steps):
        batch = random.choice(len(labels), 32)
        shifted = np.roll(images[batch], random.choice([-1, 0, 0, 0, 1]), axis=3)
        for name, gradient in gradients(weights, shifted, labels[batch]).items():
            velocities[name] = 0.9 * velocities[name] + gradient
            weights[name] -= 0.05 * (1 - step / steps) * velocities[name]
    return weights


def read_samples() -> Array:
    rows = [line.split() for line in (FOLDER / "samples.txt").read_text().splitlines()]
    pixels = [[[INK[mark] for mark in cell] for cell in row] for row in rows]
    return np.ascontiguousarray(np.array(pixels, np.float32).swapaxes(0, 1)[:, None])


def main() -> None:
    data = load_digits()
    images, labels, held_out = data.images[:, None] / 16, data.target, 360
    weights = train(images[:-held_out], labels[:-held_out])
    answers = forward(weights, images[-held_out:])[-1].argmax(1)
    print(f"{np.sum(answers == labels[-held_out:])} of {held_out} held-out digits are right")

    model = onnx.parser.parse_model(GRAPH)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype("f"), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, FOLDER / "digits.onnx")
    np.save(FOLDER / "samples.npy", read_samples())


if __name__ == "__main__":
    main()
