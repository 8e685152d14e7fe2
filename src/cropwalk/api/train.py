"""`train`: labelled imagery in, a model folder out."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cropwalk.api.options import Names, PathLike, band_names, require_positive
from cropwalk.core.budget import Budget
from cropwalk.core.card import CARD_FILE, ModelCard
from cropwalk.core.errors import CropwalkError
from cropwalk.core.folders import finish_staged, os_errors, refuse_occupied, staged
from cropwalk.core.progress import Log, Outcome, Progress, some
from cropwalk.core.types import Boxes
from cropwalk.imagery.bands import for_network
from cropwalk.imagery.raster import small_cache
from cropwalk.imagery.scaling import fit_scaling
from cropwalk.imagery.view import Rendering
from cropwalk.labels.dataset import read_dataset
from cropwalk.labels.split import Region, hold_out
from cropwalk.labels.tiles import cut_tiles
from cropwalk.nets import weights
from cropwalk.ops.scale import working_scale
from cropwalk.survey.matching import require_pixel_type, resampling
from cropwalk.training.store import TileStore

DEFAULT_MINUTES = 5.0
WINDOW_PX = 1536
FEW_BOXES = 10


@dataclass(frozen=True)
class Training(Outcome):
    """The model `folder`, its `card`, and whether Ctrl-C ended the training early."""

    folder: Path
    card: ModelCard
    interrupted: bool


def train(
    data: PathLike,
    out: PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    labels: PathLike | None = None,
    label_column: str | None = None,
    gsd: float | None = None,
    bands: Names | None = None,
    arch: str | None = None,
    backbones: PathLike | None = None,
    pretrained: bool = True,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Training:
    """Train a detector on the boxes in `data`, within `minutes` (default 5) or for `steps`.

    Ctrl-C during the training ends it, and the best model so far is saved.
    """
    require_positive(minutes=minutes, steps=steps, gsd=gsd)
    if minutes and steps:
        raise CropwalkError("Give --minutes or --steps, not both.")
    if not 0 <= seed < 2**63:
        raise CropwalkError(f"--seed must be a whole number from 0, but is {seed}.")
    budget = Budget(minutes or DEFAULT_MINUTES, steps)
    log, out, rng = Log(progress), Path(out), np.random.default_rng(seed)
    with os_errors(out), _scratch(out, overwrite) as (training, validation), ExitStack() as stack:
        label_path = Path(labels) if labels else None
        dataset = read_dataset(
            Path(data), "train", log, label_path, label_column, band_names(bands)
        )
        regions, held_out = hold_out(dataset.items, log)
        shown, gsd_m, renderings = _choose_renderings(regions, gsd, log)
        with budget.paused():
            folder = Path(backbones) if backbones else None
            backbone = weights.locate(weights.BACKBONE, folder) if pretrained else None

        log.progress.stage("Reading the images")
        with small_cache():
            for tile in cut_tiles(regions, renderings, budget, rng, log):
                (validation if tile.is_validation else training).add(tile)
        _check_counts(Path(data), dataset.classes, training, validation, log)

        stack.enter_context(budget.ended_by_ctrl_c())
        log.progress.stage("Training")
        # torch takes seconds to import, so it waits until the input is known to be good.
        from cropwalk.nets import registry, running
        from cropwalk.training import detect, export, loop

        arch = arch or registry.DEFAULT_DETECTOR
        with running.seeded(seed):
            net = registry.build(arch, len(shown.bands), len(dataset.classes), pretrained, backbone)
        task = detect.Detection(training, validation, dataset.classes, net.stride_px, rng)
        fit = loop.fit(net, task, detect.RECIPE, budget, running.pick_device(device), log.progress)

        log.progress.stage("Saving the model")
        with staged(out) as folder:
            tally, is_int8 = export.export(fit, task, folder)
            threshold = tally.best_threshold()
            card = ModelCard(
                architecture=arch,
                backbone=weights.BACKBONE,
                pretrained=pretrained,
                classes=dataset.classes,
                bands=shown.bands,
                scaling=shown.scaling,
                scale=shown.scale[0],
                gsd_m=gsd_m,
                stride_px=net.stride_px,
                window_px=WINDOW_PX,
                halo_px=net.halo_px,
                int8=is_int8,
                threshold=threshold,
                validation=tally.scores(threshold),
                held_out=held_out,
                seed=seed,
                steps=fit.steps,
                history=fit.history,
            )
            (folder / CARD_FILE).write_text(card.model_dump_json(indent=2), "utf-8")
    if (card.validation.f1 or 0) < 0.2:
        log.note("This model finds little that is right. Train for longer, or label more objects")
    return Training(out, card, budget.is_interrupted, notes=log.notes, skipped=log.skipped)


@contextmanager
def _scratch(out: Path, overwrite: bool) -> Iterator[tuple[TileStore, TileStore]]:
    """Stores for training and validation, in `out`. That also shows at once that it is writable."""
    finish_staged(out)
    if not overwrite:
        refuse_occupied(out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryFile(dir=out) as first, tempfile.TemporaryFile(dir=out) as second:
            yield TileStore(first), TileStore(second)
    finally:
        with suppress(OSError):
            out.rmdir()  # Only if it is still empty.


def _choose_renderings(
    regions: Sequence[Region], gsd: float | None, log: Log
) -> tuple[Rendering, float | None, list[Rendering]]:
    """How the model sees imagery at its own ground resolution, that resolution, and each region."""
    scenes = [region.item.scene for region in regions]
    for scene in scenes:
        require_pixel_type(scene, scenes[0].pixel_type)
    bands = for_network([scene.bands for scene in scenes])
    if not bands:
        raise CropwalkError(f"The images in {scenes[0].path.parent} share no band. Use --bands.")
    log.note(
        "Bands that only some images have are unused",
        sorted({b for s in scenes for b in s.bands} - {*bands}),
    )

    own_m = [(gsd, gsd) if gsd else scene.gsd_m for scene in scenes]
    known = sorted(min(sides) for sides in own_m if sides)
    gsd_m = known[len(known) // 2] if known else None
    if known and len(known) < len(scenes):
        log.note(
            f"Images of unknown ground resolution are taken to be at the others' {gsd_m:.3g} m"
        )
    factors = [resampling(scene, own, gsd_m) for scene, own in zip(scenes, own_m, strict=True)]
    sizes = [r.item.boxes.size_px * factor for r, factor in zip(regions, factors, strict=True)]
    scale = working_scale(np.vstack(sizes))
    scaling = fit_scaling(scenes, bands, [region.item.boxes.centre_px for region in regions])
    renderings = [Rendering(bands, scaling, (x * scale, y * scale)) for x, y in factors]
    return Rendering(bands, scaling, (scale, scale)), gsd_m, renderings


def _check_counts(
    data: Path, classes: Sequence[str], training: TileStore, validation: TileStore, log: Log
) -> None:
    taught, held = (
        np.bincount(Boxes.joined(store.boxes).label, minlength=len(classes))
        for store in (training, validation)
    )
    if not (taught.any() and held.any()):
        raise CropwalkError(
            f"Too few boxes in {data} lie on readable imagery to train and to validate. "
            f"Label more objects.\n{some(log.skipped, between=chr(10))}".strip()
        )
    counts = list(zip(classes, taught, held, strict=True))
    few = [
        f"{name} ({n} to learn from, {m} held out)"
        for name, n, m in counts
        if min(n, m) < FEW_BOXES
    ]
    log.note("Too few boxes for a reliable score", few)
