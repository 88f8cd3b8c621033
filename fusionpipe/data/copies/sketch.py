"""Reduce an image to the few kilobytes that finding its copies needs."""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from fusionpipe.data.copies.keypoints import find_keypoints

SIDE = 112  # a thumbnail has about SIDE * SIDE pixels
MAX_ASPECT = 8
PADDING_TOLERANCE = 6  # grey levels


class Sketch(NamedTuple):
    digest: bytes  # of the decoded pixels
    thumbnail: np.ndarray  # grey, with any plain padding painted over
    outline: np.ndarray  # (corners, 2): the convex part of the thumbnail that is not padding
    grain: float  # thumbnail pixels to one pixel of the image, if that is over 1
    keypoints: np.ndarray
    descriptors: np.ndarray


def sketch(image: np.ndarray) -> Sketch:
    """Sketch an RGB image."""
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    grey = _resize(grey, min(1, 3 * SIDE / np.sqrt(grey.size)))
    outline = _outline(grey)
    left, top, width, height = cv2.boundingRect(outline)
    zoom = SIDE / max(np.sqrt(width * height), max(width, height) / np.sqrt(MAX_ASPECT))
    thumbnail = _resize(grey[top : top + height, left : left + width], zoom)
    outline = ((outline - (left, top) + 0.5) * thumbnail.shape[::-1] / (width, height) - 0.5).astype(np.float32)
    mask = inside(outline, thumbnail.shape)
    thumbnail = _paint_over(thumbnail, mask)
    return Sketch(digest.digest(), thumbnail, outline, max(1.0, float(zoom)), *find_keypoints(thumbnail, mask))


def inside(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a 0/1 mask of a convex outline, less the rim in which padding blends with the picture."""
    mask = cv2.fillConvexPoly(np.zeros(shape, np.uint8), np.rint(outline).astype(np.int32), 1)
    return cv2.erode(mask, np.ones((5, 5), np.uint8), borderValue=0)


def _resize(grey: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(8, round(side * zoom)) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)


def _outline(grey: np.ndarray) -> np.ndarray:
    """Outline the picture inside padding of one colour. Unlike a plain background, padding leaves a convex shape."""
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    counts = np.bincount(rim)
    level = int(counts.argmax())
    if counts[level] > 0.04 * len(rim):
        content = cv2.medianBlur(~cv2.inRange(grey, level - PADDING_TOLERANCE, level + PADDING_TOLERANCE), 5)
        area = cv2.countNonZero(content)
        if area > grey.size / 100:
            contours, _ = cv2.findContours(content, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            hull = cv2.convexHull(np.concatenate(contours))
            if area > 0.8 * cv2.contourArea(hull):
                return hull[:, 0]
    bottom, right = grey.shape[0] - 1, grey.shape[1] - 1
    return np.array([[0, 0], [right, 0], [right, bottom], [0, bottom]], np.int32)


def _paint_over(thumbnail: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Continue the picture smoothly outside the mask, so that the padding's edge is no feature."""
    weight = mask.astype(np.float32) + 1e-4
    known = thumbnail * mask + np.float32(1e-4 * cv2.mean(thumbnail, mask)[0])
    fill = cv2.GaussianBlur(known, (0, 0), 3) / cv2.GaussianBlur(weight, (0, 0), 3)
    return np.where(mask, thumbnail, np.rint(fill).astype(np.uint8))
