"""Find every white cell in a picture, at any magnification. docs/detection.md gives the method and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fusionpipe.cells.network import CELL, CUT, HEIGHT, SIZE, STRIDE, WIDTH, X, Y, answer, glass_of
from fusionpipe.cells.pyramid import descend

LEAST_SCORE = 0.5
LEAST_VOTE = 0.2  # points less sure than this have no say in a box
SURE = 0.95  # a candidate under this score gets a second look
LEAST_SIDE = 6  # a thinner box, in pixels, shows nothing; nor does a frame under twice that
LEAST_CONTRAST = 2  # a standard deviation, in grey levels, under which a spot is blank
LEVELS = 3  # a white cell is at most some four red cells wide, so only the finest levels that are visited can hold one


@dataclass(frozen=True)
class Detection:
    """One nucleated cell. The box holds all that shows of it, cytoplasm included: `frame[top:bottom, left:right]`."""

    left: int
    top: int
    right: int
    bottom: int
    score: float  # how sure the detector is that this is a cell, up to 1
    cut: float  # the estimated share of its area that lies beyond the border or an eyepiece's rim, from 0 to 1

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def side(self) -> int:
        """The box's longer side."""
        return max(self.right - self.left, self.bottom - self.top)


def detect(frame: np.ndarray, least_score: float = LEAST_SCORE) -> list[Detection]:
    """Return the white cells of a uint8 RGB picture, in the order of their top edges."""
    if min(frame.shape[:2]) < 2 * LEAST_SIDE:
        return []
    votes = [_votes(answers, zoom) for zoom, answers in descend(frame)[-LEVELS:]]
    candidates = _merge(np.concatenate(votes), frame.shape[1::-1])
    shown = [cell for cell in candidates if not _blank(frame[cell.top : cell.bottom, cell.left : cell.right])]
    found = [cell if cell.score >= SURE else _second_look(frame, cell) for cell in shown]
    return sorted((cell for cell in found if cell.score >= least_score), key=lambda cell: (cell.top, cell.left))


def principal(frame: np.ndarray, cells: Sequence[Detection] | None = None) -> Detection | None:
    """Return the cell that a single-cell image is about: whole before cut, and central before peripheral.

    `cells` are the frame's detections, for a caller that has them already.
    """
    height, width = frame.shape[:2]

    def merit(cell: Detection) -> float:
        x, y = cell.centre
        return cell.score - 2 * cell.cut - 2 * float(np.hypot(x / width - 0.5, y / height - 0.5))

    return max(detect(frame) if cells is None else cells, key=merit, default=None)


def _chance(logit: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logit / 2)


def _votes(answers: np.ndarray, zoom: int) -> np.ndarray:
    """Return a row for each point that sees a cell: the box's four edges in the frame, the score and the cut."""
    scores = _chance(answers[..., CELL])
    rows, columns = np.nonzero(scores > LEAST_VOTE)
    seen = answers[rows, columns]
    centre = np.column_stack([columns, rows]) * STRIDE + 0.5 + SIZE * seen[:, [X, Y]]
    half = SIZE / 2 * np.exp(seen[:, [WIDTH, HEIGHT]])
    edges = zoom * np.hstack([centre - half, centre + half])
    return np.column_stack([edges, scores[rows, columns], _chance(seen[:, CUT])])


def _merge(votes: np.ndarray, size: tuple[int, ...]) -> list[Detection]:
    """Make a cell of the surest vote and those that agree with it, drop the others that overlap it much, and repeat."""
    votes = votes[np.argsort(votes[:, 0], kind="stable")]
    low, high, scores = votes[:, :2], votes[:, 2:4], votes[:, 4]
    lefts, areas, widest = low[:, 0].copy(), (high - low).prod(1), (high - low).max(initial=0)
    free, covered, found = np.ones(len(votes), bool), np.zeros(len(votes)), []
    for best in np.argsort(-scores, kind="stable"):
        if not free[best]:
            continue
        near = slice(*np.searchsorted(lefts, [lefts[best] - widest, high[best, 0]]))
        shared = np.maximum(np.minimum(high[near], high[best]) - np.maximum(low[near], low[best]), 0).prod(1)
        agree = free[near] & (shared > 0.55 * (areas[near] + areas[best] - shared))
        mean = np.average(votes[near][agree], axis=0, weights=scores[near][agree] ** 2)
        free[near] &= shared < 0.55 * np.minimum(areas[near], areas[best])
        covered[near] += shared / areas[near]
        free[near] &= (covered[near] < 0.55) | (scores[near] >= SURE)  # a weak vote that bridges two cells is no third
        left, top, right, bottom = np.clip(np.rint(mean[:4]), 0, size * 2).astype(int).tolist()
        if min(right - left, bottom - top) >= LEAST_SIDE:
            found.append(Detection(left, top, right, bottom, float(scores[best]), float(mean[5])))
    return found


def _blank(part: np.ndarray) -> bool:
    """The network can take a plain, dark frame for one large cell."""
    step = max(1, min(part.shape[:2]) // 32)
    return bool(cv2.meanStdDev(cv2.blur(part[::step, ::step], (5, 5)))[1].max() < LEAST_CONTRAST)


def _second_look(frame: np.ndarray, cell: Detection) -> Detection:
    """Average a candidate's logit with those that it gets when centred, turned over, and shown at two other sizes."""
    logits, glass = [np.log(cell.score / (1 - cell.score))], glass_of(frame)
    centre = np.array(cell.centre)
    for side in (17, 29):
        zoom = side / cell.side
        (left, top), (right, bottom) = np.maximum(np.rint([centre - 28 / zoom, centre + 28 / zoom]), 0).astype(int)
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        part = cv2.resize(frame[top:bottom, left:right], None, fx=zoom, fy=zoom, interpolation=method)
        x, y = part.shape[1::-1] - zoom * (centre - (left, top))
        seen = answer(cv2.flip(part, -1), glass)[..., CELL]
        down, across = STRIDE * np.indices(seen.shape) + 0.5
        logits.append(seen[np.hypot(across - x, down - y) < STRIDE].max(initial=-9))
    return replace(cell, score=float(_chance(np.array(logits).mean())))
