"""Split a cell view into nucleus, cytoplasm and surroundings."""

import cv2
import numpy as np

from fusionpipe.data.cell import SIDE, Cell

_Y, _X = np.ogrid[:SIDE, :SIDE]
RADIUS = np.hypot(_Y - (SIDE - 1) / 2, _X - (SIDE - 1) / 2).astype(np.float32)
_DISC = {side: cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 5, 9)}


def contours(mask: np.ndarray) -> list[np.ndarray]:
    """Return the outer outline of each part of a boolean mask."""
    return list(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])


def distance_to(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from a boolean mask."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def _fill(outlines: list[np.ndarray]) -> np.ndarray:
    return cv2.drawContours(np.zeros((SIDE, SIDE), np.uint8), outlines, -1, 1, -1).view(bool)


def segment(cell: Cell) -> tuple[np.ndarray, np.ndarray]:
    """Return boolean masks of the nucleus and of the whole cell. Neither is empty."""
    od = cv2.GaussianBlur(cell.density, (0, 0), 1.2)
    nucleus = _nucleus(od)
    return nucleus, _body(od, nucleus, cell.stain.red_cell)


def _nucleus(od: np.ndarray) -> np.ndarray:
    purple = od[..., 1] - 0.8 * od[..., 2]
    middle = np.sort(purple[RADIUS < 30])
    top = middle[-200]
    level = 0.6 * top
    for _ in range(3):  # settle midway between the nucleus and what lies just around it
        mask = purple > level
        rim = cv2.dilate(mask.view(np.uint8), _DISC[9]).view(bool) & ~mask & (RADIUS < 40)
        if not rim.any() or not (middle > level).any():
            break
        level = min((middle[middle > level].mean() + purple[rim].mean()) / 2, 0.8 * top)
    mask = cv2.morphologyEx((purple > level).view(np.uint8), cv2.MORPH_OPEN, _DISC[3])
    count, labels, stats, centres = cv2.connectedComponentsWithStats(mask)
    if count == 1:
        return RADIUS < 3
    off, area = np.hypot(*(centres - SIDE / 2).T), stats[:, cv2.CC_STAT_AREA]
    main = 1 + np.argmax((area * np.exp(-((off / 25) ** 2)))[1:])
    keep = (off < 36) & (area > 0.08 * area[main])
    keep[0], keep[main] = False, True
    return keep[labels]


def _body(od: np.ndarray, nucleus: np.ndarray, red_cell: np.ndarray) -> np.ndarray:
    """Follow the best closed path around the nucleus: inside it, colours that glass and red cells cannot explain."""
    amount = np.clip(od @ red_cell / max(float(red_cell @ red_cell), 1e-4), 0, 1.3)
    foreign = np.sqrt(np.square(od - cv2.merge([amount * float(value) for value in red_cell])) @ np.ones(3, np.float32))
    hull = _fill([cv2.convexHull(np.concatenate(contours(nucleus)))])
    gap = distance_to(hull)
    outer = np.sort(foreign[::2, ::2][RADIUS[::2, ::2] > 56])
    level = max(1.5 * outer[len(outer) * 3 // 4], 0.03)
    gain = np.clip(foreign / level - 1, -1, 1) - gap / 40
    gain[hull] = 2
    moments = cv2.moments(hull.view(np.uint8))
    centre = moments["m10"] / max(moments["m00"], 1), moments["m01"] / max(moments["m00"], 1)
    rays, steps = 40, 40
    angle = np.arange(rays) * 2 * np.pi / rays
    way = np.stack([np.cos(angle), np.sin(angle)], 1)
    grid = (centre + way[:, None] * 1.6 * np.arange(steps)[:, None]).astype(np.float32)
    score = np.cumsum(cv2.remap(gain, grid, None, cv2.INTER_LINEAR, borderValue=-1), 1)
    bend = (0.6 * np.subtract.outer(np.arange(steps), np.arange(steps)) ** 2).astype(np.float32)
    total, back, index = np.zeros(steps, np.float32), [], np.arange(steps)
    for ray in range(-8, rays + 8):  # the overlap closes the path
        options = total - bend
        back.append(options.argmax(1))
        total = options[index, back[-1]] + score[ray % rays]
    path = [total.argmax()]
    for came in back[:0:-1]:
        path.append(came[path[-1]])
    outline = grid[np.arange(rays), path[::-1][8:-8]]
    return _fill([np.rint(outline).astype(np.int32)]) | nucleus
