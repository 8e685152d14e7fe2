"""Segmentation as a task for the loop: its settings, loss and validation."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import nll_loss

from cropwalk.core.scores import Scores
from cropwalk.core.types import UNKNOWN, Array
from cropwalk.ops import masks
from cropwalk.ops.class_metrics import MaskTally
from cropwalk.training.crops import Augmentation, Crops
from cropwalk.training.loop import Recipe
from cropwalk.training.store import TileStore

RECIPE = Recipe(trunk_rate=5e-4, head_rate=1e-2, weight_decay=0.05)
AUGMENTATION = Augmentation(
    crop_px=128, on_object=0.7, balance=1, zoom=0.2, turn=0.6, splice=0.5, colour=0.5
)
BATCH = 8


class Segmentation:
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
        crops = [self._crops.draw() for _ in range(BATCH)]
        return [np.stack([c.pixels for c in crops]), np.array([c.mask for c in crops])]

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        """Cross-entropy plus one minus the classes' mean Dice, over the labelled pixels."""
        count, height, width, _ = raw.shape
        stride, classes = self._stride_px, len(self._classes)
        cells = targets[0].reshape(count, height, stride, width, stride).transpose(2, 3)
        mask = cells.reshape(1, -1).long()
        log_p = raw.reshape(-1, classes).T.contiguous().log_softmax(dim=0)[None]
        known = mask != UNKNOWN
        entropy = nll_loss(log_p, mask, ignore_index=UNKNOWN, reduction="sum")
        true = mask[:, None] == mask.new_tensor(range(classes))[:, None]
        p = log_p.exp() * known[:, None]
        shared, said, labelled = (each.sum(dim=(0, 2)) for each in (p * true, p, true))
        dice = (2 * shared + 1) / (said + labelled + 1)
        return entropy / known.sum().clamp(min=1) + 1 - dice.mean()

    def validate(self, run: Callable[[Array], Array]) -> tuple[float, Scores]:
        tiles, counts = self._validation, defaultdict[str, Array](lambda: np.zeros((), int))
        for index, rect in enumerate(tiles.rects):
            said = masks.decode(run(tiles.padded(index)), self._stride_px)[rect.within(rect)]
            pairs = masks.confusion(tiles.mask(index), said, len(self._classes))
            counts[tiles.images[index]] = counts[tiles.images[index]] + pairs
        scores = MaskTally([*counts.values()], self._classes).scores()
        return scores.miou or 0, scores
