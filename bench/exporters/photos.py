"""Real pictures: the photographs that come with scikit-image."""

from typing import Any

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image


def photos(count: int, height: int, width: int, seed: int = 0) -> NDArray[Any]:
    """Different crops of them, as {count, 3, height, width} from 0 to 1."""
    data, random, crops = skimage.data, np.random.default_rng(seed), []
    whole = [data.astronaut(), data.chelsea(), data.coffee(), data.stereo_motorcycle()[0]]
    whole += [data.rocket(), data.camera()]
    for index in range(count):
        image = Image.fromarray(whole[index % len(whole)]).convert("RGB")
        left, top, right, bottom = random.uniform(0, 0.15, 4) * (2 * image.size)
        box = (left, top, image.width - right, image.height - bottom)
        crops.append(np.asarray(image.resize((width, height), box=box), np.float32) / 255)
    return np.ascontiguousarray(np.transpose(crops, (0, 3, 1, 2)))
