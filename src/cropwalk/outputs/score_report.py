"""An evaluation's report: scores, curves and the worst mistakes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cropwalk.core.card import Scores
from cropwalk.core.progress import Log
from cropwalk.ops.metrics import RECALLS, THRESHOLDS, Tally
from cropwalk.outputs.gallery import Picks, galleries
from cropwalk.outputs.page import colour, write_page
from cropwalk.survey.found import Found

MOST_MISTAKES = 16


def write_report(
    path: Path, surveyed: Sequence[Found], tally: Tally, scores: Scores, log: Log
) -> None:
    mistakes = [tally.mistakes(image, scores.threshold) for image in range(len(surveyed))]
    wrong, missed = (Picks.of(kind) for kind in zip(*mistakes, strict=True))
    # The worst misses are those the model least suspected. Equals are taken from all over.
    missed = missed[np.random.default_rng(0).permutation(len(missed.boxes))].ranked()[::-1]
    by_recall = [
        (name, colour(k), zip(RECALLS, ranking.precision_by_recall()[0], strict=True))
        for k, (name, ranking) in enumerate(zip(tally.classes, tally.by_class, strict=True))
        if ranking.true
    ]
    names = zip(("Precision", "Recall", "F1"), tally.pooled.at(THRESHOLDS), strict=True)
    said = tally.pooled.confidence.max(initial=0) >= THRESHOLDS
    by_threshold = [
        (name, colour(k), zip(THRESHOLDS[said], values[said], strict=True))
        for k, (name, values) in enumerate(names)
    ]
    write_page(
        path,
        "scores.html",
        scores=scores,
        classes=tally.classes,
        log=log,
        images=len(surveyed),
        by_recall=by_recall,
        by_threshold=by_threshold,
        wrong=len(wrong.boxes),
        missed=len(missed.boxes),
        galleries=galleries(
            surveyed, {"wrong": wrong.ranked()[:MOST_MISTAKES], "missed": missed[:MOST_MISTAKES]}
        ),
    )
