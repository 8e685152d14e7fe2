"""The survey that `predict` and `evaluate` share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cropwalk.api.options import require_positive
from cropwalk.core.errors import CropwalkError
from cropwalk.core.progress import Log
from cropwalk.imagery.find import require_any
from cropwalk.imagery.raster import small_cache
from cropwalk.imagery.scene import Scene
from cropwalk.imagery.view import Rendering
from cropwalk.models import runtime
from cropwalk.models.folder import Model
from cropwalk.outputs import answer_files, gis, mask_files, table
from cropwalk.survey.classify import Classified, Looking, classify
from cropwalk.survey.detect import detect
from cropwalk.survey.found import Found
from cropwalk.survey.journal import Journal, fingerprint, open_journal
from cropwalk.survey.matching import renderings_for, resolutions
from cropwalk.survey.segment import Segmented, segment
from cropwalk.survey.stream import Job

LEAST_WINDOW_PX, MOST_WINDOW_PX = 64, 4096


@dataclass(frozen=True)
class Settings:
    """All the options that change a survey's results."""

    least: float
    bands: list[str] | None
    gsd: float | None
    pixel_range: tuple[float, float] | None
    window: int | None = None
    labels_digest: str | None = None

    def __post_init__(self) -> None:
        require_positive(gsd=self.gsd)
        if (
            self.pixel_range
            and not -math.inf < self.pixel_range[0] < self.pixel_range[1] < math.inf
        ):
            raise CropwalkError(
                "--pixel-range needs the value for black, then a higher one for white."
            )
        if self.window is not None and not LEAST_WINDOW_PX <= self.window <= MOST_WINDOW_PX:
            raise CropwalkError(f"--window must be from {LEAST_WINDOW_PX} to {MOST_WINDOW_PX}.")


@dataclass(frozen=True)
class Survey:
    """Each method runs one task, and gives a folder that holds its results. Add the report there.

    The folder's files become the results when the block ends.
    """

    model: Model
    matched: Sequence[tuple[Scene, Rendering]]
    settings: Settings
    runtime: runtime.Runtime
    journal: Journal
    log: Log

    @property
    def _jobs(self) -> list[Job]:
        window_px = self.settings.window or self.model.card.window_px
        return [Job(*each, window_px, self.model.card.halo_px) for each in self.matched]

    @contextmanager
    def _publishing(self, surveyed: Sequence[object]) -> Iterator[Path]:
        require_any(surveyed, self.log)
        self.log.progress.stage("Writing the results")
        with self.journal.publishing() as folder:
            yield folder

    @contextmanager
    def boxes(self) -> Iterator[tuple[list[Found], Path]]:
        card, least = self.model.card, self.settings.least
        surveyed = detect(self._jobs, self.runtime, card, least, self.journal, self.log)
        with self._publishing(surveyed) as folder, ThreadPoolExecutor(2) as pool:
            writers = [
                pool.submit(gis.write_boxes, folder / "results.gpkg", surveyed, card.classes),
                pool.submit(table.write_boxes, folder / "results.csv", surveyed, card.classes),
            ]
            yield surveyed, folder
            for writer in writers:
                writer.result()

    @contextmanager
    def masks(self) -> Iterator[tuple[list[Segmented], mask_files.Cover, Path]]:
        card = self.model.card
        surveyed = segment(self._jobs, self.runtime, card.stride_px, self.journal, self.log)
        own_m = [resolutions(each.scene, card, self.settings.gsd)[0] for each in surveyed]
        pixel_m2 = np.array([math.prod(sides or [math.nan]) for sides in own_m])
        with self._publishing(surveyed) as folder:
            yield surveyed, mask_files.write_cover(folder, surveyed, card.classes, pixel_m2), folder

    @contextmanager
    def answers(self) -> Iterator[tuple[Classified, Path]]:
        least = self.settings.least
        classified = classify(
            self.matched, Looking(self.model, self.runtime), least, self.journal, self.log
        )
        with self._publishing(classified.scenes) as folder:
            answer_files.write_answers(folder, classified)
            yield classified, folder


@contextmanager
def surveying(
    model: Model,
    files: Mapping[str, Path],
    scenes: Sequence[Scene],
    settings: Settings,
    out: Path,
    overwrite: bool,
    device: str | None,
    log: Log,
) -> Iterator[Survey]:
    """A survey into `out`, new or carried on."""
    matched = renderings_for(scenes, model.card, settings.gsd, settings.pixel_range, log)
    require_any(matched, log)
    running = runtime.start(model, device)
    run = fingerprint(files, model.fingerprint(), running.precision, asdict(settings))
    with small_cache(), open_journal(out, run, overwrite) as journal:
        yield Survey(model, matched, settings, running, journal, log)
