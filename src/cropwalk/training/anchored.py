"""The papers' detectors as tasks for the loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from cropwalk.core.types import Array, Tile
from cropwalk.ops import anchors
from cropwalk.training.detect import Detection
from cropwalk.training.losses import iou_and_giou

LEVEL_WEIGHTS = 4.0, 1.0, 0.4


class Anchored(Detection):
    """YOLOv5's loss: GIoU, objectness that learns the IoU, and a sigmoid for each class."""

    def targets(self, crops: Sequence[Tile]) -> Sequence[Array]:
        """All anchors; then for each match its crop, its anchor, its box and its class."""
        priors = anchors.laid(*crops[0].pixels.shape[:2], self._net.decoding.anchors)
        rows = []
        for number, crop in enumerate(crops):
            box, prior = anchors.matched(crop.boxes.xyxy_px, priors)
            own = crop.boxes[box]
            rows.append((0 * box + number, prior, own.xyxy_px.astype(np.float32), own.label))
        return [priors, *map(np.concatenate, zip(*rows, strict=True))]

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        priors, crop, prior, boxes, labels = targets
        raw, classes = raw[:, 0], len(self._classes)
        said = raw[crop, prior]
        centre, size = anchors.centre_and_size(said[:, 1:5].sigmoid(), priors[prior])  # type: ignore[arg-type]
        iou, giou = iou_and_giou(torch.cat([centre - size / 2, centre + size / 2], dim=1), boxes)  # type: ignore[list-item]
        ticks = one_hot(labels, classes).float()
        named = binary_cross_entropy_with_logits(said[:, 5:], ticks, reduction="none").mean(dim=1)
        box_gain, class_gain = self._lesson.gains
        each = box_gain * (1 - giou) + class_gain * classes / 80 * named
        quality = raw.new_zeros(raw.shape[:2]).flatten()
        quality.scatter_reduce_(0, crop * len(priors) + prior, iou.detach(), "amax")
        found = binary_cross_entropy_with_logits(
            raw[..., 0], quality.view(raw.shape[:2]), reduction="none"
        )
        total = raw.new_zeros(())
        for stride, weight in zip(anchors.STRIDES_PX, LEVEL_WEIGHTS, strict=True):
            is_level = priors[:, 2] == stride
            matches = each[is_level[prior]]
            total = (
                total + weight * found[:, is_level].mean() + matches.sum() / max(len(matches), 1)
            )
        return total * len(raw)


class Listed(Detection):
    """For a network that computes its own loss."""

    def targets(self, crops: Sequence[Tile]) -> Sequence[Array]:
        labels = np.full((len(crops), max(len(crop.boxes) for crop in crops), 5), -1, np.float32)
        for own, crop in zip(labels, crops, strict=True):
            own[: len(crop.boxes)] = np.column_stack([crop.boxes.xyxy_px, crop.boxes.label])
        return [labels]

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        return raw
