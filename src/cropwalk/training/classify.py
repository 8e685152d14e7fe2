"""Fine-tuning a classifier, as a task for the loop."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from cropwalk.core.card import Framing
from cropwalk.core.types import Array
from cropwalk.ops.framing import framed
from cropwalk.training.crops import recoloured
from cropwalk.training.head import Features, Problem, linked
from cropwalk.training.loop import Recipe
from cropwalk.training.store import TileStore

GENTLE = Recipe(trunk_rate=1e-4, head_rate=1e-3, weight_decay=0.05)
FROM_SCRATCH = Recipe(trunk_rate=3e-3, head_rate=3e-3, weight_decay=0.05)
BATCH = 16
MOST_CHECKED = 96


class Classification:
    """Learns from the first fold of the `problem`. Numbers are learnt in standard deviations."""

    def __init__(
        self,
        photos: TileStore,
        problem: Problem,
        framing: Framing,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self.recipe = recipe
        self._photos, self._problem, self._framing, self._rng = photos, problem, framing, rng
        odds = problem.weights * problem.folds.taught[0]
        self._odds = odds / odds.sum()
        truth = problem.truth.astype(np.float32)
        self.centre, self.spread = 0.0, 1.0
        if problem.kind == "number":
            self.centre, self.spread = float(truth.mean()), float(truth.std())
        self._targets = (truth - self.centre) / self.spread

    def batch(self) -> list[Array]:
        rows = self._rng.choice(len(self._odds), BATCH, p=self._odds)
        photos = [framed(self._photos.rows(row), self._framing) for row in rows]
        size = photos[0].shape[1::-1]
        return [np.stack([self._varied(photo, size) for photo in photos]), self._targets[rows]]

    def _varied(self, pixels: Array, size: tuple[int, ...]) -> Array:
        """Mirrored, turned, zoomed, moved and recoloured. A photo of another shape is reflected."""
        turn, zoom, flip, *move = self._rng.uniform(-1, 1, 5).tolist()
        middle = np.array(pixels.shape[1::-1]) / 2
        warp: Array = cv2.getRotationMatrix2D((0, 0), 15 * turn, math.exp(0.1 + 0.15 * zoom))
        warp[:, 0] *= math.copysign(1, flip)
        warp[:, 2] = np.multiply(size, 0.5 + 0.08 * np.array(move)) - warp[:, :2] @ middle
        pixels = cv2.warpAffine(pixels, warp, size, borderMode=cv2.BORDER_REFLECT)
        return recoloured(pixels, 0.5, self._rng)

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor:
        if self._problem.kind == "number":
            return smooth_l1_loss(raw, targets[0])
        if self._problem.kind == "several":
            return binary_cross_entropy_with_logits(raw, targets[0])
        return cross_entropy(raw, targets[0], label_smoothing=0.05)

    def validate(self, run: Callable[[Array], Array]) -> tuple[float, None]:
        """F1, or R² for numbers, on a sample of the held-out photos."""
        folds = self._problem.folds
        is_checked = folds.held[0] & (np.cumsum(folds.held[0]) <= MOST_CHECKED)
        rows = np.flatnonzero(is_checked).tolist()
        logits = np.array([run(framed(self._photos.rows(row), self._framing)) for row in rows])
        problem = self._problem.among(is_checked | folds.taught[0])
        eye, blank = np.eye(logits.shape[1]), np.zeros((len(is_checked), 1))
        fitted = linked(
            logits * self.spread + self.centre,
            eye,
            eye[0],
            Features([blank], blank[0], blank[0]),
            problem,
        )
        return fitted.score - 0.01 * float(fitted.losses.mean()), None
