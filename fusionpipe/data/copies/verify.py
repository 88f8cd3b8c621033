"""Decide whether two sketches show the same picture, by laying one on the other.

Matching keypoints are not enough: dust and captions give plenty. Most of the textured area must agree.
"""

import cv2
import numpy as np

from fusionpipe.data.copies.align import alignments
from fusionpipe.data.copies.sketch import Sketch, inside

MIN_OVERLAP = 0.4  # of the smaller picture
MIN_AREA = 0.08  # of the thumbnail, textured and agreeing
MIN_SHARE = 0.7  # of the textured overlap; the rest allows for reflected or repeated padding
MIN_CORRELATION = 0.75  # for a window to agree
MAX_FLAW = 0.3  # mean squared difference in the worst window, when the frames coincide
WINDOW = 9  # pixels


def same_picture(first: Sketch, second: Sketch) -> bool:
    return any(_agree(first, second, warp) for warp in alignments(first, second))


def _agree(first: Sketch, second: Sketch, warp: np.ndarray) -> bool:
    """Compare in the frame of the coarser thumbnail. `warp` maps the first frame to the second."""
    back = cv2.invertAffineTransform(warp)
    zoom = np.sqrt(abs(np.linalg.det(warp[:, :2])))
    if zoom < 1:
        first, second, back, zoom = second, first, warp, 1 / zoom
    shape = first.thumbnail.shape
    outline = cv2.transform(second.outline[None], back)[0]
    mask = inside(first.outline, shape) & inside(outline, shape)
    if cv2.countNonZero(mask) <= MIN_OVERLAP * min(cv2.contourArea(first.outline), cv2.contourArea(outline)):
        return False

    grain = max(1, 0.7 * first.grain, 0.7 * second.grain / zoom)
    a = _level(_detail(first.thumbnail, grain), mask)
    b = _level(cv2.warpAffine(_detail(second.thumbnail, grain * zoom), back, shape[::-1]), mask)
    aa, bb, ab = (cv2.blur(product, (round(WINDOW * grain),) * 2) for product in (a * a, b * b, a * b))
    centre = _centre(shape)
    # Coinciding frames line up dust and captions, and leave no padding to excuse a difference.
    if _frames_coincide(first.outline, outline) and ((aa + bb - 2 * ab) * centre).max() > MAX_FLAW:
        return False

    textured = np.clip(5 * (aa + bb) - 1, 0, 1) * mask  # 0 where both hold only noise
    agreeing = textured * (ab > MIN_CORRELATION * np.sqrt(np.abs(aa * bb)))
    centre *= cv2.warpAffine(_centre(second.thumbnail.shape), back, shape[::-1])
    return bool(agreeing.mean() > MIN_AREA and (agreeing * centre).sum() > MIN_SHARE * (textured * centre).sum())


def _detail(thumbnail: np.ndarray, scale: float) -> np.ndarray:
    grey = thumbnail.astype(np.float32)
    return cv2.GaussianBlur(grey, (0, 0), 0.9 * scale) - cv2.GaussianBlur(grey, (0, 0), 2 * scale)


def _level(detail: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Squash into -1..1, so that a black speck counts for no more than a pale red cell."""
    size = np.abs(detail)
    return detail * mask / (size + 0.5 * max(1.0, cv2.mean(size, mask)[0]))


def _centre(shape: tuple[int, ...]) -> np.ndarray:
    """Weights that fall from 1 in the middle to 0 at the edges, where padding and captions lie."""
    rows, columns = (np.sin(np.linspace(0, np.pi, side, dtype=np.float32)) for side in shape)
    return np.outer(rows, columns)


def _frames_coincide(one: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether each corner of two outlines is within 3 pixels of a corner of the other."""
    apart = np.linalg.norm(one[:, None] - other, axis=2)
    return bool(max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 3)
