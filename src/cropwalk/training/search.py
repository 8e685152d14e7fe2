"""The classifier for a budget: a frozen backbone first, then whatever validation shows to gain."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from cropwalk.core.budget import Budget
from cropwalk.core.card import Checkpoint, Framing
from cropwalk.core.progress import Log
from cropwalk.core.types import Array
from cropwalk.nets import weights
from cropwalk.nets.backbone import Backbone, full_name
from cropwalk.training import head, tuning
from cropwalk.training.features import Extractor
from cropwalk.training.head import Fitted, Problem
from cropwalk.training.store import TileStore

SMALLER_PX = (192, 160, 128)
LARGER_PX = 320
RESERVE_S = 4.0
"""For fitting the head and saving, beside `RESERVE_PHOTO_S` for each photo."""
RESERVE_PHOTO_S = 0.001
NO_ROOM = 0.02
"""With a held-out loss below this, nothing could show a gain."""
LEAST_TUNING_S, LEAST_TUNING_PHOTOS = 90, 120


@dataclass(frozen=True)
class Candidate:
    backbone: str
    extractor: Extractor
    framing: Framing
    fitted: Fitted
    history: tuple[Checkpoint, ...] = ()
    steps: int = 0


def _frozen(
    name: str, extractor: Extractor, framing: Framing, views: list[Array], problem: Problem
) -> Candidate:
    features = head.Features.of(views, extractor.net.widths, problem)
    fitted = head.fit(features, problem)
    return Candidate(name, extractor, framing, fitted, head.learning_curve(features, fitted))


@dataclass
class Search:
    """`locate` finds a backbone's weights. Gains are sought until `extras_s` of the budget."""

    photos: TileStore
    problem: Problem
    locate: Callable[[str], Path | None]
    budget: Budget
    extras_s: float
    device: torch.device
    rng: np.random.Generator
    log: Log

    def best(self, backbone: str | None, pretrained: bool) -> Candidate:
        if not pretrained:
            name = full_name(backbone or weights.BACKBONE)
            net = Backbone(name)
            return self._tuned(name, net, net.framing, None, 0.02)
        name, extractor, photo_s = self._start(backbone or weights.CLASSIFIER_BACKBONE)
        if not (framing := self._affordable(extractor, photo_s)) and not backbone:
            self.log.note(
                f"One pass of {name} over {len(self.photos):,} photos would not fit the time, so "
                "a smaller and weaker backbone is used. Raise --minutes for a better model"
            )
            name, extractor, photo_s = self._start(weights.BACKBONE)
            framing = self._affordable(extractor, photo_s)
        framing = framing or self._sizes(extractor)[-1]
        if framing != (own := extractor.net.framing):
            self.log.note(
                f"To fit the time, photos are seen at {framing.side_px} px and not {own.side_px}. "
                "Raise --minutes for a better model"
            )
        self.log.progress.stage("Looking at the photos")
        views = [extractor.features(framing, self.log.progress, lambda: self._left_s() > 0)]
        if not (is_done := ~np.isnan(views[0][:, 0])).all():
            self.log.note(
                f"Time allowed learning from {is_done.sum():,} of {len(is_done):,} photos"
            )
        best = _frozen(name, extractor, framing, views, self.problem.among(is_done))
        return self._improved(best, views, photo_s) if is_done.all() else best

    def _start(self, name: str) -> tuple[str, Extractor, float]:
        path = self.locate(name := full_name(name))
        extractor = Extractor(Backbone(name, path), self.photos, self.device)
        return name, extractor, 0 if self.budget.steps else extractor.photo_s(self.budget)

    def _left_s(self, of_s: float | None = None) -> float:
        if self.budget.is_interrupted:
            return 0
        reserve_s = RESERVE_S + RESERVE_PHOTO_S * len(self.photos)
        return (
            np.inf
            if self.budget.steps
            else (of_s or self.budget.total_s) - self.budget.spent_s() - reserve_s
        )

    def _sizes(self, extractor: Extractor) -> list[Framing]:
        own = extractor.net.framing
        return [own] + [
            own.model_copy(update={"side_px": px}) for px in SMALLER_PX if not own.is_square
        ]

    def _pass_s(
        self, extractor: Extractor, framing: Framing, photo_s: float, mirror: bool = False
    ) -> float:
        share = (framing.side_px / extractor.net.framing.side_px) ** 2
        return extractor.unknown(framing, mirror) * photo_s * (0.05 + share)

    def _affordable(self, extractor: Extractor, photo_s: float) -> Framing | None:
        """The largest size at which one pass fits the time."""
        sizes = self._sizes(extractor)
        return next(
            (s for s in sizes if self._pass_s(extractor, s, photo_s) <= max(self._left_s(), 1)),
            None,
        )

    def _improved(self, best: Candidate, views: list[Array], photo_s: float) -> Candidate:
        extractor, tried = best.extractor, {}

        def attempt(what: str, framing: Framing, mirror: bool, least_gain: float) -> None:
            nonlocal best, views
            needs_s = self._pass_s(extractor, framing, photo_s, mirror)
            if best.fitted.losses.mean() < NO_ROOM or needs_s >= self._left_s(self.extras_s):
                return
            self.log.progress.stage(f"Trying {what}")
            found = extractor.features(
                framing, self.log.progress, lambda: self._left_s() > 0, mirror
            )
            if not np.isnan(found).any():
                more = [*views, found] if mirror else [found]
                other = _frozen(best.backbone, extractor, framing, more, best.fitted.problem)
                tried[what] = other.fitted.gain_over(best.fitted) > least_gain
                if tried[what]:
                    best, views = other, more

        typical_px = np.sqrt(np.median([rect.area for rect in self.photos.rects]))
        if not best.framing.is_square and typical_px > 1.2 * best.framing.side_px:
            larger = best.framing.model_copy(update={"side_px": LARGER_PX})
            attempt(f"photos at {LARGER_PX} px", larger, False, 1)
        attempt("mirrored photos", best.framing, True, 0)
        is_worth = best.fitted.losses.mean() >= NO_ROOM and len(self.photos) >= LEAST_TUNING_PHOTOS
        if is_worth and self._left_s(self.extras_s) > max(LEAST_TUNING_S, 1500 * photo_s):
            tuned = self._tuned(
                best.backbone, extractor.net, best.framing, views, photo_s, best.fitted
            )
            tried["fine-tuning"] = tuned.fitted.gain_over(best.fitted) > 1
            best = tuned if tried["fine-tuning"] else best
        self.log.note("Validation showed a gain from", [k for k, gained in tried.items() if gained])
        self.log.note("It showed none from", [k for k, gained in tried.items() if not gained])
        return best

    def _tuned(
        self,
        name: str,
        net: Backbone,
        framing: Framing,
        views: list[Array] | None,
        photo_s: float,
        fitted: Fitted | None = None,
    ) -> Candidate:
        problem = fitted.problem if fitted else self.problem
        problem = replace(
            problem, folds=problem.folds[[int(problem.folds.held.sum(axis=1).argmax())]]
        )
        start = (
            head.fit(head.Features.of(views, net.widths, problem), problem).head if views else None
        )
        self.log.progress.stage("Training")
        extractor, fitted, fit = tuning.tuned(
            net,
            start,
            self.photos,
            problem,
            framing,
            photo_s,
            self.budget,
            self.device,
            self.rng,
            self.log.progress,
        )
        return Candidate(name, extractor, framing, fitted, fit.history, fit.steps)
