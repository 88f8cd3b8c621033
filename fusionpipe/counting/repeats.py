"""Find the cells of a sample that were photographed more than once, as where fields overlap.

Two cells are one if keypoints or a shift lay the first on the second, and then the cell and its surroundings agree.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from fusionpipe.console import notice
from fusionpipe.counting.pictures import SURROUNDINGS, shrink, single_cell
from fusionpipe.counting.records import Box, Cell
from fusionpipe.counting.seams import facing, shift
from fusionpipe.counting.spool import Spool
from fusionpipe.data.components import components
from fusionpipe.data.copies.keypoints import find_keypoints
from fusionpipe.data.copies.search import candidates
from fusionpipe.data.copies.sketch import Sketch, inside
from fusionpipe.data.given_groups import members

SIDE = 96  # of a sketch, in which the cell is a third as wide
ROUNDS, TRIES = 3, 3  # each cell is compared with its few likeliest partners in a round
LEAST_AGREEMENT = 0.6  # the correlation of fine detail
SEAM_AGREEMENT = 0.8  # the same for a narrow strip, which agrees more by chance
LEAST_PIXELS = 150
MOST_ZOOM = 1.35  # between the sides of one cell's boxes in two tiles
DARK = 0.3  # of the brightest level; what is darker at the outside is beyond the border or the eyepiece
_MIDDLE = np.full(2, (SIDE - 1) / 2)
_RADIUS = np.hypot(*(np.indices((SIDE, SIDE)) - _MIDDLE[0])) / (SIDE / SURROUNDINGS)  # in sides of the box


def sketch_cell(frame: np.ndarray, box: Box) -> Sketch:
    """Sketch a cell with its surroundings. The cell is in the middle, even at the frame's border."""
    grey = shrink(cv2.extractChannel(single_cell(frame, box), 1), SIDE, SIDE)
    lit = (grey > DARK * grey.max()) | (_RADIUS < 0.1)
    outline = cv2.convexHull(cv2.findNonZero(lit.view(np.uint8))).reshape(-1, 2).astype(np.float32)
    mask = inside(outline, grey.shape)
    grey = np.where(mask, grey, np.uint8(cv2.mean(grey, mask)[0]))  # so that the border is no feature
    return Sketch(b"", grey, outline, 1.0, *find_keypoints(grey, mask))


def mark_repeats(cells: Sequence[Cell], spool: Spool) -> None:
    """Point each further photograph of a cell at the one to count: the last corrected, or else the clearest."""
    for rows in members(cell.photo.sample for cell in cells).values():
        sample = [cells[row] for row in rows]
        for same in members(_number_cells(sample, spool).tolist()).values():
            photographs = [sample[row] for row in same]
            best = min(photographs, key=lambda c: (not c.correction, -c.order, bool(c.unfit), round(c.cut, 1), c.doubt))
            for cell in photographs:
                if cell.photo != best.photo:  # one image cannot show a cell twice
                    cell.same_as = best
                if cell.same_as and cell.correction not in ("", best.correction):
                    notice(
                        f"Cell {cell.number} in {cell.photo.path} ('{cell.correction}') is cell {best.number} in "
                        f"{best.photo.path}, whose later correction ('{best.correction}') wins."
                    )


def _number_cells(cells: Sequence[Cell], spool: Spool) -> np.ndarray:
    """Return a number for each cell, which its photographs share."""
    fields = np.unique([cell.photo.path for cell in cells], return_inverse=True)[1]
    numbers, tried = np.arange(len(cells)), set[tuple[int, int]]()
    if not fields.any():
        return numbers
    descriptors = [spool[cell.sketch].descriptors for cell in cells]
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(2) as pool:
        for round_ in range(ROUNDS):  # later rounds join the sets of a cell that has many photographs
            pairs = candidates(descriptors, numbers if round_ else fields, round_, pool).tolist()
            fresh = [(a, b) for a, b in pairs if fields[a] != fields[b] and (a, b) not in tried]
            tried.update(chosen := list(_likeliest(fresh)))
            links = [(a, b) for a, b in chosen if _one_by_keypoints(spool[cells[a].sketch], spool[cells[b].sketch])]
            if not links:
                break
            numbers = components(numbers[np.array(links)], numbers.max() + 1)[numbers]
    links = [(a, b) for a, b, edge in facing(cells) if _one_across(cells[a], cells[b], edge, spool)]
    return components(numbers[np.array(links)], numbers.max() + 1)[numbers] if links else numbers


def _one_by_keypoints(first: Sketch, second: Sketch) -> bool:
    from fusionpipe.data.copies.align import alignments

    return _agreement(first, second, alignments(first, second)) > LEAST_AGREEMENT


def _one_across(first: Cell, second: Cell, edge: int, spool: Spool) -> bool:
    one, other, zoom = spool[first.sketch], spool[second.sketch], first.box.side / second.box.side
    return 1 / MOST_ZOOM < zoom < MOST_ZOOM and _agreement(one, other, shift(one, other, zoom, edge)) > SEAM_AGREEMENT


def _likeliest(pairs: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    tries = Counter[int]()
    for pair in pairs:
        if min(tries[row] for row in pair) < TRIES:
            tries.update(pair)
            yield pair


def _agreement(first: Sketch, second: Sketch, warps: Iterable[np.ndarray]) -> float:
    """Return how well both the cells and their surroundings agree, under the best map that lays one on the other."""
    best = 0.0
    for warp in warps:
        back = cv2.invertAffineTransform(warp)
        if min(np.hypot(*(each @ [*_MIDDLE, 1] - _MIDDLE)) for each in (warp, back)) > 0.5 * SIDE / SURROUNDINGS:
            continue  # these are neighbours
        shape = first.thumbnail.shape
        shown = (inside(first.outline, shape) & inside(cv2.transform(second.outline[None], back)[0], shape)) > 0
        laid = cv2.warpAffine(second.thumbnail, back, shape, borderMode=cv2.BORDER_REPLICATE)
        one, other = _detail(first.thumbnail, shown), _detail(laid, shown)
        parts = shown & (_RADIUS < 0.5), shown & (_RADIUS > 0.7)
        if min(map(np.count_nonzero, parts)) >= LEAST_PIXELS:
            best = max(best, min(_correlation(one[part], other[part]) for part in parts))
    return best


def _detail(thumbnail: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Only what both sketches show has a say, so that a border adds no detail."""
    weighed = np.dstack([thumbnail * shown, shown]).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(weighed, (0, 0), sigma) for sigma in (1, 2.5))
    return fine[..., 0] / (fine[..., 1] + 1e-6) - coarse[..., 0] / (coarse[..., 1] + 1e-6)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6))
