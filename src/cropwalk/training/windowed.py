"""What the tasks that learn from crops share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cropwalk.core.scores import Scores
from cropwalk.core.types import Array, Tile
from cropwalk.nets.network import Network
from cropwalk.training.crops import Augmentation, Crops
from cropwalk.training.loop import Recipe
from cropwalk.training.store import TileStore


@dataclass(frozen=True)
class Lesson:
    """How a network learns. `scratch_rate` is its trunk's where that has nothing to spare.

    `gains` weigh the boxes' and the classes' terms of YOLO's loss; the second is for 80 classes.
    """

    recipe: Recipe
    augmentation: Augmentation
    batch: int
    scratch_rate: float = 3e-3
    gains: tuple[float, float] = (0.05, 0.5)


class Windowed:
    """A task for the loop. A subclass gives a crop's `targets`, the loss and the validation."""

    def __init__(
        self,
        stores: tuple[TileStore, TileStore],
        classes: Sequence[str],
        net: Network,
        lesson: Lesson,
        rng: np.random.Generator,
    ) -> None:
        self.recipe, self._lesson, self._classes, self._net = lesson.recipe, lesson, classes, net
        self._crops, self._validation = Crops(stores[0], lesson.augmentation, rng), stores[1]

    def batch(self) -> list[Array]:
        crops = [self._crops.draw() for _ in range(self._lesson.batch)]
        return [np.stack([crop.pixels for crop in crops]), *self.targets(crops)]

    def targets(self, crops: Sequence[Tile]) -> Sequence[Array]:
        raise NotImplementedError

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def validate(self, run: Callable[[Array], Array]) -> tuple[float, Scores]:
        raise NotImplementedError
