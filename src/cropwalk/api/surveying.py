"""The survey that `predict` and `evaluate` share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from cropwalk.api.options import require_positive
from cropwalk.core.errors import CropwalkError
from cropwalk.core.progress import Log
from cropwalk.imagery.find import require_any
from cropwalk.imagery.raster import small_cache
from cropwalk.imagery.scene import Scene
from cropwalk.models import runtime
from cropwalk.models.folder import Model
from cropwalk.outputs import gis, table
from cropwalk.survey.detect import detect
from cropwalk.survey.found import Found
from cropwalk.survey.journal import fingerprint, open_journal
from cropwalk.survey.matching import renderings_for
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
) -> Iterator[tuple[list[Found], Path]]:
    """What was found, and a folder that holds its table and map. Add the report to that folder.

    Its files become the results in `out` when the block ends.
    """
    card = model.card
    matched = renderings_for(scenes, card, settings.gsd, settings.pixel_range, log)
    require_any(matched, log)
    jobs = [Job(*each, settings.window or card.window_px, card.halo_px) for each in matched]
    running = runtime.start(model, device)
    run = fingerprint(files, model.fingerprint(), running.precision, asdict(settings))
    with small_cache(), open_journal(out, run, overwrite) as journal:
        surveyed = detect(jobs, running, card, settings.least, journal, log)
        require_any(surveyed, log)
        log.progress.stage("Writing the results")
        with journal.publishing() as folder, ThreadPoolExecutor(2) as pool:
            writers = [
                pool.submit(gis.write_boxes, folder / "results.gpkg", surveyed, card.classes),
                pool.submit(table.write_boxes, folder / "results.csv", surveyed, card.classes),
            ]
            yield surveyed, folder
            for writer in writers:
                writer.result()
