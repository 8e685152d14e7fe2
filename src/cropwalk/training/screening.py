"""What a screen says of the validation objects that its detector finds."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from cropwalk.core.card import SCREENED_FILE
from cropwalk.core.types import Array
from cropwalk.ops import decode
from cropwalk.training.detect import Detection
from cropwalk.training.store import TileStore


def write_screened(
    folder: Path, run: Callable[[Array], Array], stride_px: int, tiles: TileStore, task: Detection
) -> None:
    """Each object's class, and the class scores of the screen's best cell round its centre."""
    labels, scores = [np.empty(0, np.intp)], []
    for index, objects in enumerate(task.credited):
        cells = decode.class_scores(run(tiles.padded(index)))
        scores.append(np.empty((0, cells.shape[2]), np.float32))
        labels.append(objects.label)
        for x, y in (objects.centre_px // stride_px).astype(int).tolist():
            near = np.vstack([*cells[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]])
            scores.append(near[None, near.sum(axis=1).argmax()])
    arrays: dict[str, Array] = {"label": np.concatenate(labels), "scores": np.vstack(scores)}
    (folder / SCREENED_FILE).write_bytes(save(arrays))
