"""A network over many scenes: reading overlaps inference, and all is journalled."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from cropwalk.core.errors import FileError
from cropwalk.core.progress import Log
from cropwalk.core.threads import ordered_map
from cropwalk.core.types import Array, Patch
from cropwalk.imagery import pictures
from cropwalk.survey.journal import Journal
from cropwalk.survey.stream import Job, Window, windows

WINDOWS_AHEAD = 8


def sweep(
    jobs: Sequence[Job],
    answer: Callable[[Window, Patch], Array],
    join: Callable[[Window, list[Array]], Array],
    workers: int,
    journal: Journal,
    log: Log,
) -> list[Job]:
    """Journal the `join` of each row of windows' `answer`s. Returns the jobs that are whole."""

    def look(window: Window | FileError) -> tuple[Window, Array, Array | None] | FileError:
        if isinstance(window, FileError):
            return window
        patch = Patch.joined(window.pieces, window.rect)
        picture = None
        if pictures.is_large(window.job.scene):
            zoom = pictures.overview_zoom(window.job.scene) / window.scale
            picture = pictures.shrunk(patch, window.core, zoom)
        return replace(window, pieces=[]), answer(window, patch), picture

    done = journal.done()
    total, count = sum(job.parts for job in jobs), len(done)
    if done:
        log.progress.note(f"resumed {len(done)} of {total} parts")
    log.progress.stage("Surveying")
    found: list[Array] = []
    strip: list[Array] = []
    stream = windows(jobs, done, readers=max(workers // 2, 1))
    with closing(ordered_map(look, stream, workers, ahead=WINDOWS_AHEAD)) as results:
        for window, answered, picture in log.sifted(results):
            found.append(answered)
            strip += [] if picture is None else [picture]
            if window.is_last_of_part:
                jpeg = pictures.encode(np.hstack(strip)) if strip and strip[0].size else None
                journal.add(window.job.scene.name, window.part, join(window, found), jpeg)
                found, strip, count = [], [], count + 1
                log.progress.update(count / total)
    broken = {error.path for error in log.skipped}
    return [job for job in jobs if job.scene.path not in broken]
