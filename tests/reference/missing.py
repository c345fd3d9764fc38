"""The rule for missing pixels, slowly. The value of a frame's padding is given."""

import numpy as np
from scipy import ndimage

AREA_RUN, AREA_REACH = 6, 3


def areas_of(image, value):
    equal = image == value
    runs = [ndimage.binary_opening(equal, np.ones(s)) for s in ((1, AREA_RUN), (AREA_RUN, 1))]
    return equal & ndimage.maximum_filter(runs[0] | runs[1], 2 * AREA_REACH + 1, mode="constant")


def in_hole(gaps, y, x, side):
    box = np.array([[y, x], [y, x]])
    while (box[1] - box[0]).max() < side:
        first, end = np.maximum(box[0] - 1, 0), box[1] + 2
        found = np.argwhere(gaps[first[0] : end[0], first[1] : end[1]]) + first
        grown = np.array([found.min(0), found.max(0)])
        if (grown == box).all():
            return not gaps.all()
        box = grown
    return False


def along(line, at):
    """A value and its weight."""
    good = np.flatnonzero(np.isfinite(line))
    before, after = good[good < at][-1:], good[good > at][:1]
    if not (len(before) and len(after)):
        return (line[np.r_[before, after][0]], 1e-9) if len(good) else (0, 0)
    nodes = np.r_[before - 1, before, after, after + 1]
    if not np.isin(nodes, good).all():
        nodes = nodes[1:3]
    value = np.polyfit(nodes - at, line[nodes], len(nodes) - 1)[-1]
    return value, 1 / ((at - before[0]) * (after[0] - at))


def mend(image, padding=np.nan, value=np.nan, fill=3):
    missing = (image == value) | np.isclose(image, -1.6375e30, 1e-6) | areas_of(image, padding)
    blanked = np.where(missing, np.nan, image.astype(float))
    gaps, mended = ~np.isfinite(blanked), blanked.copy()
    for y, x in np.argwhere(gaps):
        if in_hole(gaps, y, x, fill):
            values, weights = zip(along(blanked[y], x), along(blanked[:, x], y), strict=True)
            mended[y, x] = np.average(values, weights=weights)
    return mended
