"""From a detector's raw output to boxes.

The output is (rows, columns, 5 + classes). Each cell holds the logit that an object is centred
there, the log of its distance in strides to the left, top, right and bottom side, and class logits.

A *candidate* is a row of xmin, ymin, xmax, ymax, objectness, and one probability for each class.
"""

import numpy as np

from cropwalk.core.types import Array, Boxes, Rect
from cropwalk.ops.boxes import nms

MOST_LOG_DISTANCE = 5.0
SAME_OBJECT_IOU = 0.5
LEAST_CONFIDENCE = 0.001
"""The floor of the confidences that are scored, as in COCO-style evaluations."""

_DOWN, _RIGHT = np.mgrid[-1:2, -1:2].reshape(2, 9)


def candidates(raw: Array, stride_px: int, least: float, cells: Array | None = None) -> Array:
    """One candidate for each peak of objectness above `least`, among the True `cells` if given.

    Its box and classes are the mean over the 3 x 3 cells round the peak, weighted by objectness
    cubed. That places it between cells, and steadies it where two cells are nearly level.
    """
    objectness = 1 / (1 + np.exp(-raw[..., 0].clip(-30, 30)))
    above = objectness >= least
    row, column = np.nonzero(above if cells is None else above & cells)
    rows, columns = row[:, None] + _DOWN, column[:, None] + _RIGHT
    near = np.pad(objectness, 1)[rows + 1, columns + 1].astype(np.float64)
    peak = near[:, 4] >= near.max(axis=1)
    near, rows, columns = near[peak], rows[peak], columns[peak]

    values = raw[rows.clip(0, raw.shape[0] - 1), columns.clip(0, raw.shape[1] - 1)]
    reach = np.exp(values[..., 1:5].clip(max=MOST_LOG_DISTANCE)) * (-1, -1, 1, 1)
    box = (np.stack([columns, rows, columns, rows], axis=-1) + 0.5 + reach) * stride_px
    odds = np.exp(values[..., 5:] - values[..., 5:].max(axis=-1, keepdims=True))
    weight = (near**3 / (near**3).sum(axis=1, keepdims=True))[..., None]
    classes = (odds / odds.sum(axis=-1, keepdims=True) * weight).sum(axis=1)
    return np.column_stack([(box * weight).sum(axis=1), near[:, 4], classes])


def detections(found: Array, image: Rect, least: float, alternatives: bool) -> Boxes:
    """An image's candidates as boxes: each object once, under its most likely class, best first.

    Confidence is objectness times the class's probability, to five decimals as in the table. With
    `alternatives`, an object's other classes are listed too wherever they reach `least`.
    """
    xyxy = found[:, :4].clip(image[:2] * 2, image[2:] * 2).round(2)
    inside = np.flatnonzero((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1))
    kept = inside[nms(xyxy[inside], found[inside, 4], SAME_OBJECT_IOU)]
    confidence = (found[kept, 4:5] * found[kept, 5:]).round(5)
    which, label = np.nonzero(confidence >= least)
    second = label != confidence.argmax(axis=1)[which]
    boxes = Boxes(xyxy[kept[which]], label, confidence[which, label], second)
    boxes = boxes if alternatives else boxes[~second]
    return boxes[np.argsort(-boxes.confidence, kind="stable")]
