"""Holding out a part of the labelled imagery for validation."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cropwalk.core.errors import CropwalkError
from cropwalk.core.progress import Log
from cropwalk.core.types import Array, Rect
from cropwalk.labels.dataset import Labelled

SHARE = 0.15
LEAST_IMAGES = 5
RUNS = 3


@dataclass(frozen=True)
class Region:
    """A part of a labelled image, in its own pixels, on one side of the split."""

    item: Labelled
    rect: Rect
    is_validation: bool


def hold_out(items: Sequence[Labelled], log: Log) -> tuple[list[Region], str]:
    """All regions, and in words what was held out."""
    items = _without_copies(items, log)
    sides = {item.split == "val" for item in items if len(item.boxes)}
    if len(sides) == 2:
        held = np.array([item.split == "val" for item in items])
        how = f"the data set's own {held.sum()} validation images"
    elif sum(len(item.boxes) > 0 for item in items) >= LEAST_IMAGES:
        held = _runs_of_images(np.array([len(item.boxes) for item in items]))
        how = f"{held.sum()} of {len(items)} images, in runs of neighbouring file names"
    else:
        regions = [region for item in items for region in _cut(item)]
        if not any(region.is_validation for region in regions):
            raise CropwalkError(
                f"Too few boxes in {items[0].scene.path.parent} to hold some out for validation. "
                f"Label at least {LEAST_IMAGES} images, or {LEAST_IMAGES} objects across one."
            )
        return regions, "one end of each image, so the score is within this imagery"
    return [Region(i, i.scene.rect, bool(h)) for i, h in zip(items, held, strict=True)], how


def _without_copies(items: Sequence[Labelled], log: Log) -> list[Labelled]:
    """Each file's content once, so that no copy is both trained on and validated on."""
    sizes = [item.scene.path.stat().st_size for item in items]
    shared = Counter(sizes)
    first: dict[object, Labelled] = {}
    copies = []
    for item, size in zip(items, sizes, strict=True):
        content: object = size
        if shared[size] > 1:
            with item.scene.path.open("rb") as file:
                content = hashlib.file_digest(file, "sha1").digest()
        if (original := first.setdefault(content, item)) is not item:
            copies.append(f"{item.scene.name} = {original.scene.name}")
            first[content] = max(original, item, key=lambda each: len(each.boxes))
    log.note("Copies of one image are used once", copies)
    return list(first.values())


def _runs_of_images(counts: Array) -> Array:
    """Which images to hold out: a few runs, because consecutive photos of a flight overlap."""
    with_boxes = np.flatnonzero(counts)
    runs = RUNS if len(with_boxes) >= 10 * RUNS else 1
    held = np.zeros(len(counts), bool)
    end = len(counts)
    for part in np.array_split(with_boxes, runs)[::-1]:
        first = len(part) - max(round(SHARE * len(part)), 1)
        held[part[first - 1] + 1 : end] = True
        end = part[0]
    return held


def _cut(item: Labelled) -> list[Region]:
    """The image cut across its labels' longer extent, with a fifth of the boxes beyond the cut."""
    whole, boxes = item.scene.rect, item.boxes
    if len(boxes) >= LEAST_IMAGES:
        axis = int(np.ptp(boxes.centre_px, axis=0).argmax())
        along = np.sort(boxes.centre_px[:, axis])
        beyond = round(len(along) / 5)
        at = round(along[-beyond - 1 : len(along) - beyond + 1].mean())
        if along[0] < at < along[-1]:
            near, far = list(whole), list(whole)
            near[axis + 2] = far[axis] = at
            return [Region(item, Rect(*near), False), Region(item, Rect(*far), True)]
    return [Region(item, whole, False)]
