"""A detector over many scenes."""

from collections.abc import Sequence

import numpy as np

from cropwalk.core.card import ModelCard
from cropwalk.core.progress import Log
from cropwalk.core.types import Array, Patch
from cropwalk.models.runtime import Runtime
from cropwalk.ops import decode
from cropwalk.survey.found import Found
from cropwalk.survey.journal import Journal
from cropwalk.survey.stream import Job, Window
from cropwalk.survey.sweep import sweep


def detect(
    jobs: Sequence[Job],
    runtime: Runtime,
    card: ModelCard,
    least: float,
    journal: Journal,
    log: Log,
) -> list[Found]:
    """Every object of confidence `least` or more, in each scene that could be read whole.

    Below the model's own threshold, the objects' less likely classes are listed too.
    """

    def answer(window: Window, patch: Patch) -> Array:
        return _candidates(window, patch, runtime, card, least)

    whole = sweep(jobs, answer, lambda _, found: np.vstack(found), runtime.workers, journal, log)
    return [
        Found(
            job.scene,
            job.rendering,
            decode.detections(
                np.vstack([*journal.parts(job.scene.name)]),
                job.scene.rect,
                least,
                least < card.threshold,
                card.decoding.suppression,
            ),
            journal.pictures(job.scene.name),
        )
        for job in whole
    ]


def _candidates(
    window: Window, patch: Patch, runtime: Runtime, card: ModelCard, least: float
) -> Array:
    """The candidates whose cell is in the window's core, in the scene's pixels.

    Cores share out the cells of one grid, so an object on a seam belongs to one window, which sees
    the whole of it through its halo.
    """
    stride = card.stride_px
    owned = decode.cells_of(window.core, window.rect, stride)
    if patch.valid is not None:
        owned &= (
            patch.valid.reshape(len(owned), stride, -1)
            .any(axis=1)
            .reshape(*owned.shape, -1)
            .any(axis=2)
        )
    if not owned.any():
        return np.empty((0, 5 + len(card.classes)))
    raw = runtime.run(patch.pixels, window.is_one_of_many)
    found = decode.owned_candidates(raw, card.decoding, stride, least, owned)
    found[:, :4] = (found[:, :4] + window.rect[:2] * 2) / np.tile(window.scale, 2)
    return found
