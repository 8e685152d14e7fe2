"""Detection as a task for the loop: its settings, targets, loss and validation."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cropwalk.core.scores import Scores
from cropwalk.core.types import Array, Boxes
from cropwalk.ops import decode
from cropwalk.ops.metrics import Tally
from cropwalk.training.crops import Augmentation, Crops
from cropwalk.training.loop import Recipe
from cropwalk.training.losses import iou_and_giou, quality_focal
from cropwalk.training.store import TileStore

RECIPE = Recipe(trunk_rate=3e-3, head_rate=6e-3, weight_decay=0.2)
AUGMENTATION = Augmentation(
    crop_px=192, on_object=0.8, balance=0.8, zoom=0.4, turn=0.7, splice=0.4, colour=0.35
)
BATCH = 8
SPREAD = 0.2
"""The standard deviation of an object's Gaussian, as a share of its width and height."""
LEAST_WEIGHT = 0.1


def cell_targets(boxes: Boxes, cells: int, stride_px: int) -> tuple[Array, Array, Array]:
    """For each cell of a square crop: its weight, the box it answers for, and that box's class.

    A cell takes the box whose Gaussian is highest there, scaled to 1 at the box's nearest cell. The
    box is in strides from the cell's centre.
    """
    if not len(boxes):
        shape = cells, cells
        return (
            np.zeros(shape, np.float32),
            np.zeros((*shape, 4), np.float32),
            np.zeros(shape, np.intp),
        )
    middles = np.arange(cells, dtype=np.float32) + 0.5
    spread = np.maximum(boxes.size_px * SPREAD / stride_px, 0.3)
    away = ((middles - boxes.centre_px[..., None] / stride_px) / spread[..., None]) ** 2
    bell = np.exp((away.min(axis=2, keepdims=True) - away).clip(-60) / 2, dtype=np.float32)
    weight = bell[:, 1, :, None] * bell[:, 0, None, :]
    owner = weight.argmax(axis=0)
    box = (boxes.xyxy_px / stride_px).astype(np.float32)[owner]
    box[..., 0::2] -= middles[None, :, None]
    box[..., 1::2] -= middles[:, None, None]
    return weight.max(axis=0), box, boxes.label[owner]


class Detection:
    recipe = RECIPE

    def __init__(
        self,
        training: TileStore,
        validation: TileStore,
        classes: Sequence[str],
        stride_px: int,
        rng: np.random.Generator,
    ) -> None:
        self._crops = Crops(training, AUGMENTATION, rng)
        self._validation, self._classes, self._stride_px = validation, classes, stride_px

    def batch(self) -> list[Array]:
        cells = AUGMENTATION.crop_px // self._stride_px
        crops = [self._crops.draw() for _ in range(BATCH)]
        rows = [(c.pixels, *cell_targets(c.boxes, cells, self._stride_px)) for c in crops]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        """Objectness learns a cell's weight times its box's IoU; boxes GIoU; classes a softmax."""
        weights, boxes, labels = targets
        near = torch.nonzero(weights > LEAST_WEIGHT, as_tuple=True)
        cells, weight = raw[near], weights[near]
        reach = cells[:, 1:5].clamp(max=decode.MOST_LOG_DISTANCE).exp()
        iou, giou = iou_and_giou(reach * reach.new_tensor([-1, -1, 1, 1]), boxes[near])
        quality = torch.zeros_like(weights).index_put(near, weight * iou.detach())
        each = 2 * (1 - giou) + cross_entropy(cells[:, 5:], labels[near], reduction="none")
        total: Tensor = 2 * quality_focal(raw[..., 0], quality).sum() + (each * weight).sum()
        return total / weight.sum().clamp(min=4)

    def validate(self, run: Callable[[Array], Array]) -> tuple[float, Scores]:
        """The mean of mAP50 and mAP50-95, which tells networks apart where mAP50 is at its top."""
        tiles, found = self._validation, []
        for index, rect in enumerate(tiles.rects):
            raw = run(tiles.padded(index))
            candidates = decode.candidates(raw, self._stride_px, decode.LEAST_CONFIDENCE)
            found.append(decode.detections(candidates, rect, decode.LEAST_CONFIDENCE, True))
        scores = Tally(found, tiles.boxes, self._classes, tiles.weights).scores()
        return ((scores.map50 or 0) + (scores.map50_95 or 0)) / 2, scores
