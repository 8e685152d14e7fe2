"""The demo's orchard: a model from simulated canopies, and a check of a simulated spraying."""

from collections.abc import Callable
from pathlib import Path

from cropwalk.api.train import Training
from cropwalk.core.folders import os_errors
from cropwalk.core.progress import Progress
from cropwalk.jobs.spray import Spray, spray
from cropwalk.simulate import thermal


def demo_spray(
    out: Path, fit: Callable[..., Training], progress: Progress
) -> tuple[Spray, list[str]]:
    """The check, and the trees that were truly missed."""
    progress.stage("Simulating an orchard")
    labelled, orchard = out / "simulated-labelled", out / "simulated-orchard"
    with os_errors(out):
        thermal.labelled(labelled, sessions=12, each=4)
        missed = thermal.orchard(orchard)
    model = fit(labelled, out / "model").folder
    return spray(orchard, out / "survey", model=model, overwrite=True, progress=progress), missed
