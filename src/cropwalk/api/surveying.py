"""The survey that `predict`, `evaluate` and the jobs share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cropwalk.api.options import PathLike, paths
from cropwalk.api.survey_options import SurveyOptions
from cropwalk.core.errors import CropwalkError
from cropwalk.core.folders import os_errors
from cropwalk.core.progress import Log
from cropwalk.imagery.find import inspect_all, named_images, require_any
from cropwalk.imagery.raster import small_cache
from cropwalk.imagery.scene import Scene
from cropwalk.imagery.view import Rendering
from cropwalk.models import runtime
from cropwalk.models.folder import Model
from cropwalk.ops.decode import LEAST_CONFIDENCE
from cropwalk.survey.classify import Classified, Looking, classify
from cropwalk.survey.detect import detect
from cropwalk.survey.found import Found
from cropwalk.survey.journal import Journal, fingerprint, open_journal
from cropwalk.survey.matching import renderings_for
from cropwalk.survey.segment import Segmented, segment
from cropwalk.survey.stream import Job


@dataclass(frozen=True)
class Survey:
    """Run the method of the model's task, then write the results inside `publishing`."""

    model: Model
    matched: Sequence[tuple[Scene, Rendering]]
    options: SurveyOptions
    runtime: runtime.Runtime
    journal: Journal
    log: Log

    @property
    def least(self) -> float:
        """The confidence from which an object is listed, or an answer is sure."""
        asked = self.options.min_confidence
        return self.model.card.threshold if asked is None else max(asked, LEAST_CONFIDENCE)

    @property
    def _jobs(self) -> list[Job]:
        window_px = self.options.window or self.model.card.window_px
        return [Job(*each, window_px, self.model.card.halo_px) for each in self.matched]

    def found(self) -> list[Found]:
        card = self.model.card
        surveyed = detect(self._jobs, self.runtime, card, self.least, self.journal, self.log)
        require_any(surveyed, self.log)
        return surveyed

    def segmented(self, watched: Sequence[int] = ()) -> list[Segmented]:
        stride_px = self.model.card.stride_px
        surveyed = segment(self._jobs, self.runtime, stride_px, self.journal, self.log, watched)
        require_any(surveyed, self.log)
        return surveyed

    def classified(self) -> Classified:
        looking = Looking(self.model, self.runtime)
        return classify(self.matched, looking, self.least, self.journal, self.log)

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """A folder whose files become the results when the block ends."""
        self.log.progress.stage("Writing the results")
        with self.journal.publishing() as folder:
            yield folder


@contextmanager
def surveying(
    model: Model,
    inputs: PathLike | Sequence[PathLike],
    out: Path,
    options: SurveyOptions,
    log: Log,
    *more: object,
) -> Iterator[Survey]:
    """A survey into `out`, new or carried on. `more` is whatever else must be equal to carry on."""
    with os_errors(out):
        files = named_images(paths(inputs))
        scenes = inspect_all(files, options.band_names, log)
        with surveying_scenes(model, files, scenes, out, options, log, *more) as survey:
            yield survey


@contextmanager
def surveying_scenes(
    model: Model,
    files: Mapping[str, Path],
    scenes: Sequence[Scene],
    out: Path,
    options: SurveyOptions,
    log: Log,
    *more: object,
) -> Iterator[Survey]:
    if model.card.task == "segment" and options.min_confidence is not None:
        raise CropwalkError("A segmenter gives every pixel a class. Leave --min-confidence out.")
    matched = renderings_for(scenes, model.card, options.gsd, options.pixel_range, log)
    require_any(matched, log)
    running = runtime.start(model, options.device)
    reading = options.band_names, options.gsd, options.pixel_range
    settings = options.min_confidence, options.window, options.crs, str(options.zones), reading
    more += tuple(scene.settings for scene, _ in matched if scene.settings)
    run = fingerprint(files, model.fingerprint(), running.precision, settings, more)
    with small_cache(), open_journal(out, run, options.overwrite) as journal:
        journal.describe(model.folder, model.card, options.band_names)
        yield Survey(model, matched, options, running, journal, log)
