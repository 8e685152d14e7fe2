"""The ranges and rows of one block, in a cue that is turned so that the ranges lie level."""

from itertools import pairwise

import cv2
import numpy as np

from cropwalk.core.types import Array
from cropwalk.trials.axes import gaps
from cropwalk.trials.overview import blurred


def smooth(profile: Array, sigma: float) -> Array:
    """A Gaussian blur of a real or complex line, with zeros beyond its ends."""
    reach = int(3 * sigma) + 1
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.convolve(profile, kernel / kernel.sum())[reach:-reach]


def runs(mask: Array) -> Array:
    """(N, 2) starts and ends of the stretches that are true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def means(cue: Array, weight: Array, axis: int) -> Array:
    """Along an axis; NaN where there is next to nothing."""
    total = weight.sum(axis=axis)
    return np.asarray(
        (cue * weight).sum(axis=axis) / np.where(total > 0.3 * total.max(), total, np.nan)
    )


def seam(cue: Array, valid: Array, pitch: float) -> int | None:
    """Where the alleys on the left stop matching those on the right, if they do."""
    width = cue.shape[1]
    if not len(cuts := np.arange(round(2.5 * pitch), round(width - 2.5 * pitch))):
        return None
    step = max(int(pitch / 4), 1)
    edges = np.diff(blurred(cue, 0, pitch / 5)[::step], axis=0) * valid[::step][1:]
    sums = edges.cumsum(axis=1)
    left, right = sums[:, cuts], sums[:, -1:] - sums[:, cuts]
    a, b = np.square(left).sum(axis=0), np.square(right).sum(axis=0)
    best = (a / cuts + b / (width - cuts)).argmax()
    likeness = (left[:, best] * right[:, best]).sum() / np.sqrt(a[best] * b[best] + 1e-30)
    return int(cuts[best]) if likeness < 0.7 else None


def ranges(cue: Array, valid: Array, pitch: float) -> Array:
    """(N, 2) tops and bottoms of the stretches of crop between alleys."""
    # What lies beside the block has no gaps at this pitch, and so no say.
    (wave,) = waves(means(cue, valid, 0)[None], pitch)
    say = smooth(np.abs(wave), pitch / 2)
    profile = means(cue, valid * np.minimum(say, 0.5 * say.max()).astype(np.float32) ** 2, 1)
    if not (known := ~np.isnan(profile)).any():
        return np.empty((0, 2), int)
    sigma = max(pitch / 10, 0.7)
    profile = smooth(np.nan_to_num(profile), sigma) / np.maximum(smooth(known * 1.0, sigma), 1e-6)
    stripes = (wave.conj() * _carrier(len(wave), pitch)).astype(np.complex64)
    striped = smooth(np.abs(np.einsum("yx,x", cue * valid, stripes - stripes.mean())), sigma)[known]
    soil = np.percentile(profile[known], 3)
    crop = np.median(profile[known][striped >= np.percentile(striped, 65)])
    found = []
    for top, bottom in runs(known & (profile > soil + 0.3 * (crop - soil))):
        # Each is cut again at half its own height: weeds or fallen crop may half fill an alley.
        part = profile[top:bottom]
        found += list(top + runs(part > soil + 0.45 * (np.percentile(part, 60) - soil)))
    spans = np.array(found, int).reshape(-1, 2)
    if len(spans) > 2:  # A gap much narrower than the alleys is a gap in the crop.
        between = spans[1:, 0] - spans[:-1, 1]
        is_alley = between > 0.35 * np.median(between)
        spans = np.column_stack([spans[np.r_[True, is_alley], 0], spans[np.r_[is_alley, True], 1]])
    spans = spans[spans[:, 1] - spans[:, 0] >= 0.5 * pitch]
    lengths, edge = np.diff(spans)[:, 0], np.r_[False, known, False]
    is_cut = ~(edge[spans[:, 0]] & edge[spans[:, 1] + 1])  # By the image's edge.
    return np.asarray(spans[~is_cut | (lengths > 0.6 * min(lengths[~is_cut], default=0))])


def _carrier(width: int, pitch: float) -> Array:
    return np.exp(-2j * np.pi * (np.arange(width) + 0.5) / pitch)


def waves(profiles: Array, pitch: float) -> Array:
    """Each range's repetition at the pitch, as its complex amplitude at every pixel along it."""
    carrier = _carrier(profiles.shape[1], pitch)
    found = []
    for dips in gaps(np.nan_to_num(profiles), ~np.isnan(profiles), 0.9 * pitch):
        found.append(smooth((dips - smooth(dips, pitch / 2)) * carrier, 0.6 * pitch))
    return np.array(found)


def with_rows(wave: Array) -> list[slice]:
    """Runs of two or more ranges, between stretches of crop that have no rows."""
    size = np.abs(wave).max(axis=1)
    return [slice(a, b) for a, b in runs(size > 0.1 * np.percentile(size, 75)) if b - a > 1]


def rows(wave: Array, pitch: float) -> Array:
    """(ranges, rows) centres of the plots from left to right, following the planter's drift."""
    first = int(np.linalg.norm(wave, axis=1).argmax())
    common, drift = wave[first].copy(), np.zeros(wave.shape)
    for order in range(first, len(wave)), range(first, -1, -1):
        for last, this in pairwise(order):
            agreement = smooth(wave[this] * np.exp(-1j * drift[last]) * common.conj(), 4 * pitch)
            drift[this] = drift[last] + np.angle(agreement + 0.1 * np.abs(agreement).max())
            common += wave[this] * np.exp(-1j * drift[this])
    x = np.arange(wave.shape[1]) + 0.5
    turns = x / pitch + (np.unwrap(np.angle(common)) + drift) / (2 * np.pi)
    turns = np.maximum.accumulate(turns, axis=1)
    numbers = np.arange(np.ceil(np.median(turns[:, 0])), np.median(turns[:, -1]))
    return np.array([np.interp(numbers, line, x) for line in turns])


class Sums:
    """The mean of a cue in any number of boxes at once."""

    def __init__(self, cue: Array, valid: Array) -> None:
        self._tables = [
            cv2.integral(p, sdepth=cv2.CV_64F) for p in (cue * valid, valid.view(np.uint8))
        ]

    def __call__(
        self, x: Array, y: Array, width: Array | float, height: Array | float, seen: float = 0.3
    ) -> Array:
        """Round the centres (x, y). NaN where less than the share `seen` of a box has data."""
        rows, columns = self._tables[0].shape
        x0, y0 = np.rint(x - width / 2).astype(int), np.rint(y - height / 2).astype(int)
        across, down = (np.maximum(np.rint(side), 1).astype(int) for side in (width, height))
        xs, ys = (
            [v.clip(0, columns - 1) for v in (x0, x0 + across)],
            [v.clip(0, rows - 1) for v in (y0, y0 + down)],
        )
        total, count = (
            t[ys[1], xs[1]] - t[ys[0], xs[1]] - t[ys[1], xs[0]] + t[ys[0], xs[0]]
            for t in self._tables
        )
        return np.where(count > seen * across * down, total / np.maximum(count, 1), np.nan)
