"""Choosing the one scaling of pixel values that a model keeps."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cropwalk.core.card import Scaling
from cropwalk.core.errors import FileError
from cropwalk.core.types import Array, Rect
from cropwalk.imagery.bands import RGB, for_network
from cropwalk.imagery.scene import CELSIUS, Scene
from cropwalk.imagery.view import Rendering

BELOW_C, ABOVE_C = (-3, -6, -8), (3, 6, 24)
"""The degrees from their references at which a thermal image's three bands are 0 and 255.

The first shows leaves and the third sunlit soil. The sky, which tells the weather, is cut off.
"""


def fit_scaling(
    scenes: Sequence[Scene], bands: Sequence[str], points_px: Sequence[Array] | None = None
) -> Scaling:
    """One scaling for all scenes, from samples round each scene's `points_px` or its middle.

    8-bit pixels are kept. Others are stretched between their 0.1 and 99.9 percentiles; red, green
    and blue share one stretch, so that colours survive.
    """
    pixel_type = scenes[0].pixel_type
    if pixel_type == "uint8":
        return Scaling.uniform(pixel_type, len(bands))
    if pixel_type == CELSIUS:
        return Scaling(pixel_type=pixel_type, low=BELOW_C, high=ABOVE_C)
    points_px = points_px or [np.array([scene.rect[2:]]) / 2 for scene in scenes]
    spots = [
        (scene, point) for scene, points in zip(scenes, points_px, strict=True) for point in points
    ]
    samples = [np.empty((len(bands), 0))]
    for scene, point in spots[:: -(-len(spots) // 32)]:
        x, y = point.astype(int).tolist()
        with suppress(FileError), scene.open(bands, 1) as level:
            planes, valid = level.read(Rect(x, y, x, y).grown(128).overlap(level.rect))
            samples.append(
                np.array([(p if valid is None else p[valid]).ravel()[::3] for p in planes])
            )
    values = np.hstack(samples)
    if not values.size:
        raise FileError(
            scenes[0].path, "has no data under its labels. Check that they belong to it."
        )
    low, high = np.percentile(values, [0.1, 99.9], axis=1)
    if tuple(bands[:3]) == RGB:
        low[:3], high[:3] = low[:3].min(), high[:3].max()
    high = np.where(high > low, high, low + 1)
    return Scaling(pixel_type=pixel_type, low=tuple(low), high=tuple(high))


def plain_renderings(scenes: Sequence[Scene]) -> list[Rendering]:
    """Each scene with no model: its first three bands, scaled like those of its kind."""
    kinds = defaultdict(list)
    for scene in scenes:
        kinds[for_network([scene.bands])[:3], scene.pixel_type].append(scene)
    shown = {
        key: Rendering(key[0], fit_scaling(some, key[0]), (1, 1)) for key, some in kinds.items()
    }
    return [shown[for_network([scene.bands])[:3], scene.pixel_type] for scene in scenes]
