import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fusionpipe.cells import pyramid
from fusionpipe.cells.detect import Detection, detect, principal
from fusionpipe.cells.network import WEIGHTS
from fusionpipe.data.synthetic import KINDS, smear


def drawn(kind, seed):
    """Return a smear that the detector was not trained on, and the centre of its nucleus."""
    frame = smear(kind, np.random.default_rng(1000 + seed))
    return frame, np.argwhere(frame[..., 1] < 85).mean(0)[::-1]


def holds(cell, point):
    return cell.left < point[0] < cell.right and cell.top < point[1] < cell.bottom


def field(columns, rows, zoom):
    tiles = [drawn(list(KINDS)[number % 4], number) for number in range(columns * rows)]
    frame = np.vstack([np.hstack([tile for tile, _ in tiles[row * columns :][:columns]]) for row in range(rows)])
    centres = [zoom * np.add(centre, (i % columns * 320, i // columns * 240)) for i, (_, centre) in enumerate(tiles)]
    return cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), centres


def red_cells(seed=0):
    rng, frame = np.random.default_rng(seed), np.full((480, 640, 3), 225, np.uint8)
    for centre in rng.integers(0, (640, 480), (110, 2)).tolist():
        cv2.circle(frame, centre, 20, (208, 160, 160), -1, cv2.LINE_AA)
        cv2.circle(frame, centre, 8, (218, 192, 190), -1, cv2.LINE_AA)
    return frame


def add_cell(frame, x, y):
    cv2.circle(frame, (x, y), 34, (186, 184, 216), -1, cv2.LINE_AA)
    return cv2.circle(frame, (x, y), 22, (105, 60, 170), -1, cv2.LINE_AA)


@given(st.sampled_from(list(KINDS)), st.integers(0, 99), st.floats(0.4, 4), st.tuples(*[st.floats(0.55, 1.05)] * 3))
def test_a_cell_is_found_once_at_any_scale_and_in_any_light(kind, seed, zoom, lamp):
    frame, centre = drawn(kind, seed)
    frame = cv2.transform(cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.diag(lamp))
    (cell,) = detect(frame)
    assert holds(cell, zoom * centre)
    assert cell.side / zoom == pytest.approx(2 * KINDS[kind][0], rel=0.4)  # 1 in 100 is over a quarter off
    assert cell.cut < 0.15


@pytest.mark.parametrize("zoom", [0.35, 0.6, 1, 1.5])
def test_every_cell_of_a_wide_field_is_found_once(zoom):
    frame, centres = field(8, 6, zoom)
    cells = detect(frame)
    assert len(cells) == len(centres)
    assert all(any(holds(cell, centre) for cell in cells) for centre in centres)


def test_tiles_and_hints_change_no_cell(monkeypatch):
    frame, _ = field(6, 6, 0.5)
    usual = detect(frame)
    monkeypatch.setattr(pyramid, "TILE", 1000)
    monkeypatch.setattr(pyramid, "SMALL", frame.size)
    whole = detect(frame)
    assert len(usual) == len(whole)
    assert all(min(np.hypot(*np.subtract(one.centre, other.centre)) for other in whole) < 2 for one in usual)


def test_touching_cells_are_apart_and_boxes_are_true():
    cells = detect(add_cell(add_cell(red_cells(), 300, 240), 366, 240))
    boxes = sorted((cell.left, cell.top, cell.right, cell.bottom) for cell in cells)
    np.testing.assert_allclose(boxes, [(266, 206, 334, 274), (332, 206, 400, 274)], atol=7)


def test_the_principal_cell_is_whole_and_the_cut_one_says_so():
    frame = add_cell(add_cell(red_cells(), 320, 5), 560, 400)
    cut, whole = detect(frame)
    assert cut.top <= 2 and cut.cut == pytest.approx(0.4, abs=0.2)
    assert principal(frame) == whole


def test_the_principal_cell_is_central():
    edge, middle = Detection(5, 5, 45, 45, 0.99, 0), Detection(80, 80, 120, 120, 0.8, 0)
    assert principal(np.zeros((200, 200, 3), np.uint8), [edge, middle]) == middle


@pytest.mark.parametrize(("side", "error"), [(60, 0.2), (76, 0.1)])  # the first cuts the cell on all four sides
def test_a_cell_that_fills_its_frame_is_found(side, error):
    cell = principal(cv2.getRectSubPix(add_cell(red_cells(), 300, 240), (side, side), (300, 240)))
    assert cell.centre == pytest.approx((side / 2, side / 2), abs=6)
    assert cell.side == pytest.approx(min(side, 68), rel=error)


def test_an_eyepiece_hides_nothing_and_adds_nothing():
    frame = add_cell(red_cells(), 380, 200) * cv2.circle(
        np.zeros((480, 640, 3), np.uint8), (320, 240), 220, [1] * 3, -1
    )
    (cell,) = detect(frame)
    assert cell.centre == pytest.approx((380, 200), abs=6)


def test_red_cells_platelets_and_glare_are_not_cells():
    frame = cv2.circle(red_cells(), (500, 100), 35, (255, 255, 255), -1)
    for centre in np.random.default_rng(0).integers(20, 460, (12, 2)).tolist():
        cv2.circle(frame, centre, 6, (140, 90, 180), -1, cv2.LINE_AA)
    assert detect(frame) == []
    assert principal(frame) is None


@given(st.integers(1, 700), st.integers(1, 700), st.tuples(*[st.integers(0, 255)] * 3), st.integers(0, 6))
@example(400, 464, (0, 7, 5), 0)
@example(580, 691, (1, 192, 225), 0)
def test_a_blank_frame_of_any_shape_holds_nothing(height, width, colour, noise):
    frame = np.random.default_rng(0).normal(colour, noise, (height, width, 3)).clip(0, 255).astype(np.uint8)
    assert detect(frame) == []


def test_threads_and_memory_layout_change_nothing():
    frames = [field(2, 2, zoom)[0] for zoom in (0.5, 0.7, 1, 1.3)] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detect, map(np.asfortranarray, frames))) == [detect(frame) for frame in frames]


def test_the_detector_is_light():
    code = (
        "import sys, numpy; from fusionpipe.cells.detect import detect; detect(numpy.zeros((64, 64, 3), 'uint8'));"
        "assert not {'torch', 'openvino', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert WEIGHTS.stat().st_size < 2e6


def test_real_fields_have_their_annotated_cells(real_data):
    from benchmarks.detection import compare, draaslan
    from fusionpipe.data.decode import decode

    results = [compare(detect(decode(path)), 256 * boxes) for path, boxes in draaslan()]
    assert sum(len(extra) for extra, _ in results) <= 2
    assert sum(len(missed) for _, missed in results) <= 4  # three of its boxes hold no white cell
