"""Training a whole classifier on the shared loop, then calibrating it as a frozen one is."""

import copy
from typing import cast

import numpy as np
import torch

from cropwalk.core.budget import Budget
from cropwalk.core.card import Framing
from cropwalk.core.progress import Progress
from cropwalk.nets import running
from cropwalk.nets.backbone import Backbone, Classifier
from cropwalk.ops.answers import Head
from cropwalk.ops.framing import framed
from cropwalk.training import classify, head, loop
from cropwalk.training.features import Extractor
from cropwalk.training.store import TileStore

MOST_HELD, MOST_KNOWN = 400, 200
LEARNING_SHARE = 0.6
"""Of a pretrained backbone's weights, the last ones learn, up to this share."""


def tuned(
    trunk: Backbone,
    start: Head | None,
    photos: TileStore,
    problem: head.Problem,
    framing: Framing,
    photo_s: float,
    budget: Budget,
    device: torch.device,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Extractor, head.Fitted, loop.Fit[None]]:
    """On the problem's one fold: from the head `start`, or else from nothing."""
    trunk = copy.deepcopy(trunk).cpu().eval().requires_grad_(True)
    width = running.run(trunk, framed(photos.rows(0), framing)).shape[2]
    net = Classifier(trunk, width, problem.truth.shape[1])
    recipe = classify.GENTLE if start else classify.FROM_SCRATCH
    task = classify.Classification(photos, problem, framing, recipe, rng)
    if start:
        slopes = start.weight * start.gain[:, None]
        bias = start.bias - start.centre @ slopes - task.centre
        net.start_from(
            slopes / task.spread, bias / task.spread, start.known / start.gain + start.centre
        )
        sizes = np.cumsum([each.numel() for each in trunk.parameters()])
        for each, before in zip(trunk.parameters(), sizes, strict=True):
            each.requires_grad_(bool(before > (1 - LEARNING_SHARE) * sizes[-1]))

    (held,), (taught,) = problem.folds.held, problem.folds.taught
    is_wanted = held & (np.cumsum(held) <= MOST_HELD) | taught & (np.cumsum(taught) <= MOST_KNOWN)
    with budget.keeping_back(5 + photo_s * (is_wanted.sum() + 1.5 * classify.MOST_CHECKED)):
        fit = loop.fit(net, task, budget, device, progress)
    net = cast(Classifier, fit.net)
    progress.stage("Calibrating")
    extractor = Extractor(net.trunk, photos, device)
    found = extractor.features(framing, progress, is_wanted=is_wanted)
    problem, (slopes, bias) = problem.among(is_wanted), net.linear(found[taught & is_wanted])
    features = head.Features.of([found], net.trunk.widths, problem)
    bias = (bias + features.centre @ slopes) * task.spread + task.centre
    slopes = slopes / features.gain[:, None] * task.spread
    scores = features.views[0][held & is_wanted] @ slopes + bias
    return extractor, head.linked(scores, slopes, bias, features, problem), fit
