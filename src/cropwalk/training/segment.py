"""Segmentation as a task for the loop: its loss and validation."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cropwalk.core.scores import Scores
from cropwalk.core.types import UNKNOWN, Array, Tile
from cropwalk.ops import masks
from cropwalk.ops.class_metrics import MaskTally
from cropwalk.training.windowed import Windowed


class Segmentation(Windowed):
    def targets(self, crops: Sequence[Tile]) -> Sequence[Array]:
        return [np.array([crop.mask for crop in crops])]

    def entropy(self, logits: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        """Each of (classes, N) logits' cross-entropy, and its probability."""
        log_p = logits.log_softmax(dim=0)
        return -log_p * true, log_p.exp()

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        """Cross-entropy plus one minus the classes' mean Dice, over the labelled pixels."""
        count, height, width, _ = raw.shape
        stride, classes = self._net.stride_px, len(self._classes)
        mask = targets[0].reshape(count, height, stride, width, stride).transpose(2, 3).flatten()
        known, true = mask != UNKNOWN, mask == mask.new_tensor(range(classes))[:, None]
        entropy, p = self.entropy(raw.reshape(-1, classes).T.contiguous(), true)
        shared, said, labelled = (each.sum(dim=1) for each in (p * true, p * known, true))
        dice = (2 * shared + 1) / (said + labelled + 1)
        return (entropy.sum(dim=0) * known).sum() / known.sum().clamp(min=1) + 1 - dice.mean()

    def validate(self, run: Callable[[Array], Array]) -> tuple[float, Scores]:
        tiles, counts = self._validation, defaultdict[str, Array](lambda: np.zeros((), int))
        for index, rect in enumerate(tiles.rects):
            (said,) = masks.decode(run(tiles.padded(index)), self._net.stride_px)
            pairs = masks.confusion(tiles.mask(index), said[rect.within(rect)], len(self._classes))
            counts[tiles.images[index]] = counts[tiles.images[index]] + pairs
        scores = MaskTally([*counts.values()], self._classes).scores()
        return scores.miou or 0, scores


class SigmoidSegmentation(Segmentation):
    def entropy(self, logits: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        each = binary_cross_entropy_with_logits(logits, true.float(), reduction="none")
        return each, logits.sigmoid()
