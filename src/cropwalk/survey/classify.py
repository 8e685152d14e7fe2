"""A classifier over many photos."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from cropwalk.core.card import Framing
from cropwalk.core.errors import FileError
from cropwalk.core.progress import Log
from cropwalk.core.threads import ordered_map
from cropwalk.core.types import Array
from cropwalk.imagery.find import require_any
from cropwalk.imagery.scene import Scene
from cropwalk.imagery.view import Rendering
from cropwalk.models.folder import Model
from cropwalk.models.runtime import Runtime
from cropwalk.ops.answers import Answers, novelty
from cropwalk.ops.framing import KEPT_PX, framed, framed_size
from cropwalk.survey.journal import Journal
from cropwalk.survey.stream import MANY_WINDOWS


@dataclass(frozen=True)
class Classified:
    """The `answers` for these `scenes`, and for each a map of where the evidence for it lies."""

    scenes: list[Scene]
    renderings: list[Rendering]
    answers: Answers
    evidence: list[Array]
    framing: Framing


def classify(
    matched: Sequence[tuple[Scene, Rendering]],
    model: Model,
    runtime: Runtime,
    threshold: float,
    journal: Journal,
    log: Log,
) -> Classified:
    """Of the photos that could be read. A journalled row is novelty, map height, logits and map."""
    head, framing, calibration = model.head(), model.card.framing, model.card.calibration
    assert framing
    assert calibration
    classes = len(head.bias)
    lengths = (head.known**2).sum(axis=1)
    sizes = Counter(framed_size(s.rect.height, s.rect.width, framing) for s, _ in matched)
    usual, count = sizes.most_common(1)[0]

    def look(pair: tuple[Scene, Rendering]) -> tuple[str, Array] | FileError:
        try:
            pixels = framed(pair[1].whole(pair[0], KEPT_PX), framing)
        except FileError as error:
            return error
        found = runtime.run(pixels, count > MANY_WINDOWS and pixels.shape[:2] == usual)
        found = (found - head.centre) * head.gain
        features = found.mean(axis=(0, 1))
        logits = np.einsum("d,dk->k", features, head.weight) + head.bias
        # Each position's share of the best class's lead over the others: a class activation map.
        lead = head.weight[:, logits.argmax()] - (head.weight.mean(axis=1) if classes > 1 else 0)
        unlike = novelty(features[None], head.known, lengths)
        evidence = np.einsum("hwd,d->hw", found, lead)
        return pair[0].name, np.concatenate([unlike, [len(found)], logits, evidence.ravel()])

    done = {name for name, _ in journal.done()}
    if done:
        log.progress.note(f"resumed {len(done)} of {len(matched)} images")
    log.progress.stage("Looking at the photos")
    left = [pair for pair in matched if pair[0].name not in done]
    with closing(ordered_map(look, left, runtime.workers, 4 * runtime.workers)) as results:
        for name, row in log.sifted(results):
            journal.add(name, 0, row.astype(np.float32), None)
            done.add(name)
            log.progress.update(len(done) / len(matched))
    matched = [pair for pair in matched if pair[0].name in done]
    require_any(matched, log)
    rows = [row for scene, _ in matched for row in journal.parts(scene.name)]
    first = np.array([row[: 2 + classes] for row in rows])
    return Classified(
        [scene for scene, _ in matched],
        [rendering for _, rendering in matched],
        Answers.of(first[:, 2:], first[:, 0], model.card.classes, calibration, threshold),
        [row[2 + classes :].reshape(int(row[1]), -1) for row in rows],
        framing,
    )
