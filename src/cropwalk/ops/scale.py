"""Choosing a detector's working scale from its labels."""

import numpy as np

from cropwalk.core.types import Array

TYPICAL_PX = 39
SMALL_PX, LARGE_PX = 16, 120
MOST_ENLARGEMENT = 4


def working_scale(size_px: Array) -> float:
    """The scale that brings boxes of these (N, 2) sizes to what the network is best at.

    The median box is reduced to `TYPICAL_PX`, as far as that keeps the small ones visible and the
    large ones within the network's view. Enlarging adds no detail and slows every survey, so it is
    done only for the small ones' sake. A power of two is cheaper to resample, so one within 15 % is
    taken instead.
    """
    small, typical, large = np.percentile(np.sqrt(size_px.prod(axis=1)), [10, 50, 95])
    least, most = SMALL_PX / small, LARGE_PX / large
    wanted = min(TYPICAL_PX / typical, 1)
    scale = np.clip(wanted, least, most) if least < most else np.sqrt(least * most)
    octaves = np.log2(min(scale, MOST_ENLARGEMENT))
    return float(2 ** (octaves.round() if abs(octaves - octaves.round()) < 0.2 else octaves))
