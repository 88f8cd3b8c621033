"""Find what surrounds a picture: an eyepiece's dark grey, or the white of a margin or of transparency."""

import cv2
import numpy as np

BLACK = 20  # the cell finder takes anything darker for padding
DARK = 0.45  # of the field's brightness
WHITE, GLASS = 248, 240  # in every channel, a margin is over the first, and the glass within it is not over the second
SIDE = 128


def find_surround(rgb: np.ndarray) -> np.ndarray | None:
    """Return a small 0/1 mask of what lies outside the lit field, if that is dark but not black."""
    step = max(1, min(rgb.shape[:2]) // 16)
    rim = np.concatenate([rgb[0, ::step], rgb[-1, ::step], rgb[::step, 0], rgb[::step, -1]]).max(1)
    if np.count_nonzero((rim > BLACK) & (rim < DARK * 255)) < 0.08 * len(rim):  # the usual, quick answer
        return None
    step = max(1, min(rgb.shape[:2]) // SIDE)
    level = rgb[::step, ::step].max(2)
    lit = cv2.medianBlur(level, 5) > DARK * np.quantile(level, 0.97)
    outside = _outside(lit)
    core = cv2.erode(outside, None, iterations=2).view(bool)
    corners = np.count_nonzero(core[[0, 0, -1, -1], [0, -1, 0, -1]])
    if corners < 2 or core.mean() < 0.02 or lit[core].mean() > 0.05 or (level[core] > BLACK).mean() < 0.1:
        return None
    return outside


def find_margin(rgb: np.ndarray) -> np.ndarray | None:
    """Return a small 0/1 mask of what lies outside the picture, if that is white and the picture's glass is not."""
    if np.count_nonzero(rgb[[0, 0, -1, -1], [0, -1, 0, -1]].min(1) > WHITE) < 2:  # the usual, quick answer
        return None
    step = max(1, min(rgb.shape[:2]) // SIDE)
    level = rgb[::step, ::step].min(2)
    outside = _outside(level <= WHITE).view(bool)
    if not 0.02 < outside.mean() < 0.75 or (level[outside] <= WHITE).mean() > 0.05:
        return None
    return None if (level[~outside] > GLASS).mean() > 0.05 else cv2.dilate(outside.view(np.uint8), None)


def _outside(field: np.ndarray) -> np.ndarray:
    """Mark what lies outside the hull of a mask's largest part, so that a nucleus at its edge stays inside."""
    contours = cv2.findContours(field.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours:
        return np.zeros(field.shape, np.uint8)
    hull = cv2.convexHull(max(contours, key=cv2.contourArea))
    return cv2.fillConvexPoly(np.ones(field.shape, np.uint8), hull, 0)


def blacken(rgb: np.ndarray, outside: np.ndarray | None) -> np.ndarray:
    if outside is None:
        return rgb
    return cv2.copyTo(rgb, cv2.resize(1 - outside, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST))
