"""Decide whether two sketches show the same picture."""

from collections.abc import Iterator

import cv2
import numpy as np

from fusionpipe.data.copies.align import MIN_INLIERS, consensus, match
from fusionpipe.data.copies.sketch import Sketch, inside


def same_picture(first: Sketch, second: Sketch) -> bool:
    for warp, _ in alignments(first, second):
        overlap, share, area, corr = agreement(first, second, warp)
        if overlap > 0.4 and share > 0.6 and area > 0.1:
            return True
    return False


def alignments(first: Sketch, second: Sketch) -> Iterator[tuple[np.ndarray, int]]:
    partner = match(first.descriptors, second.descriptors)
    source, target = first.keypoints[partner >= 0], second.keypoints[partner[partner >= 0]]
    for _ in range(3):
        agree = consensus(source, target)
        if np.count_nonzero(agree) < MIN_INLIERS:
            return
        warp, inliers = cv2.estimateAffine2D(
            source[agree, :2], target[agree, :2], ransacReprojThreshold=1.5, maxIters=50, refineIters=3
        )
        if warp is not None and inliers.sum() >= MIN_INLIERS:
            long, short = np.linalg.svd(warp[:, :2], compute_uv=False)
            if 0.3 < short and long < min(3.3, 2 * short):
                yield warp, inliers.sum()
        source, target = source[~agree], target[~agree]


def agreement(first: Sketch, second: Sketch, warp: np.ndarray) -> tuple[float, ...]:
    zoom = np.sqrt(abs(np.linalg.det(warp[:, :2])))
    if zoom < 1:
        first, second, warp, zoom = second, first, cv2.invertAffineTransform(warp), 1 / zoom
    shape = first.thumbnail.shape
    outline = cv2.transform(second.outline[None], cv2.invertAffineTransform(warp))[0]
    mask = inside(first.outline, shape) & inside(outline, shape)
    overlap = cv2.countNonZero(mask) / (1 + min(cv2.contourArea(first.outline), cv2.contourArea(outline)))
    a = _detail(first.thumbnail, 1)
    b = cv2.warpAffine(
        _detail(second.thumbnail, zoom), warp, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    a, b = a * mask, b * mask
    aa, bb, ab = (cv2.blur(product, (11, 11)) for product in (a * a, b * b, a * b))
    ea, eb = aa.sum() + 1e-6, bb.sum() + 1e-6
    energy = (aa / ea + bb / eb) * (cv2.countNonZero(mask) / 2)
    weight = np.minimum(energy / 0.1, 1) * mask
    good = ab > 0.8 * np.sqrt(np.abs(aa * bb))
    matched = weight[good].sum()
    return overlap, matched / (weight.sum() + 1e-6), matched / mask.size, ab.sum() / np.sqrt(ea * eb)


def _detail(thumbnail: np.ndarray, zoom: float) -> np.ndarray:
    grey = thumbnail.astype(np.float32)
    return cv2.GaussianBlur(grey, (0, 0), 0.9 * zoom) - cv2.GaussianBlur(grey, (0, 0), 2 * zoom)
