"""A detector over many scenes: reading overlaps inference, and every part is journalled."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from cropwalk.core.card import ModelCard
from cropwalk.core.errors import FileError
from cropwalk.core.progress import Log
from cropwalk.core.threads import ordered_map
from cropwalk.core.types import Array, Patch
from cropwalk.imagery import pictures
from cropwalk.models.runtime import Runtime
from cropwalk.ops import decode
from cropwalk.survey.found import Found
from cropwalk.survey.journal import Journal
from cropwalk.survey.stream import Job, Window, windows

WINDOWS_AHEAD = 8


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

    def look(window: Window | FileError) -> tuple[Window, Array, Array | None] | FileError:
        if isinstance(window, FileError):
            return window
        patch = Patch.joined(window.pieces, window.rect)
        found = _candidates(window, patch, runtime, card, least)
        picture = None
        if pictures.is_large(window.job.scene):
            zoom = pictures.overview_zoom(window.job.scene) / window.scale
            picture = pictures.shrunk(patch, window.core, zoom)
        return replace(window, pieces=[]), found, picture

    done = journal.done()
    total, count = sum(job.parts for job in jobs), len(done)
    if done:
        log.progress.note(f"resumed {len(done)} of {total} parts")
    log.progress.stage("Surveying")
    found: list[Array] = []
    strip: list[Array] = []
    stream = windows(jobs, done, readers=max(runtime.workers // 2, 1))
    with closing(ordered_map(look, stream, runtime.workers, ahead=WINDOWS_AHEAD)) as results:
        for result in results:
            if isinstance(result, FileError):
                log.skip(result)
                continue
            window, candidates, picture = result
            found.append(candidates)
            strip += [] if picture is None else [picture]
            if window.is_last_of_part:
                jpeg = pictures.encode(np.hstack(strip)) if strip and strip[0].size else None
                journal.add(window.job.scene.name, window.part, np.vstack(found), jpeg)
                found, strip, count = [], [], count + 1
                log.progress.update(count / total)

    broken = {error.path for error in log.skipped}
    return [
        Found(
            scene,
            job.rendering,
            decode.detections(
                journal.candidates(scene.name), scene.rect, least, least < card.threshold
            ),
            journal.pictures(scene.name),
        )
        for job in jobs
        if (scene := job.scene).path not in broken
    ]


def _candidates(
    window: Window, patch: Patch, runtime: Runtime, card: ModelCard, least: float
) -> Array:
    """The candidates whose cell is in the window's core, in the scene's pixels.

    Cores share out the cells of one grid, so an object on a seam belongs to one window, which sees
    the whole of it through its halo.
    """
    stride = card.stride_px
    owned = np.zeros(patch.pixels.shape[:2], bool)[::stride, ::stride]
    rows, columns = window.core.within(window.rect)
    owned[
        rows.start // stride : -(-rows.stop // stride),
        columns.start // stride : -(-columns.stop // stride),
    ] = True
    if patch.valid is not None:
        owned &= (
            patch.valid.reshape(len(owned), stride, -1)
            .any(axis=1)
            .reshape(*owned.shape, -1)
            .any(axis=2)
        )
    if not owned.any():
        return np.empty((0, 5 + len(card.classes)))
    found = decode.candidates(
        runtime.run(patch.pixels, window.is_one_of_many), stride, least, owned
    )
    found[:, :4] = (found[:, :4] + window.rect[:2] * 2) / np.tile(window.scale, 2)
    return found
