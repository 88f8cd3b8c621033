from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusionpipe.cells.cell import find_cell
from fusionpipe.cells.picture import Picture, without_margin
from fusionpipe.cells.ruler import red_cell_diameter
from fusionpipe.cells.segment import SIDE, SPAN
from fusionpipe.cells.stain import density, render
from fusionpipe.cells.views import View
from fusionpipe.data.decode import decode

USUAL = {"glass": (235, 230, 230), "red": (205, 165, 170), "cytoplasm": (180, 170, 215), "nucleus": (80, 40, 140)}
YELLOW = {"glass": (190, 175, 135), "red": (130, 110, 105), "cytoplasm": (165, 125, 130), "nucleus": (125, 25, 85)}
PALE = {"glass": (205, 210, 210), "red": (190, 170, 175), "cytoplasm": (180, 175, 215), "nucleus": (145, 120, 220)}


def smear(cells=((160, 120, 30),), size=(320, 240), colours=USUAL, unit=48):
    """Draw white cells (x, y, radius of the nucleus) among red cells `unit` pixels across."""
    image = np.full((size[1], size[0], 3), colours["glass"], np.uint8)
    rng = np.random.default_rng(0)
    for spot in np.mgrid[0 : size[0] : 1.3 * unit, 0 : size[1] : 1.3 * unit].reshape(2, -1).T:
        spot = np.rint(spot + rng.uniform(0, 0.2 * unit, 2)).astype(int).tolist()
        if all(np.hypot(spot[0] - x, spot[1] - y) > 1.4 * radius + 0.7 * unit for x, y, radius in cells):
            cv2.circle(image, spot, unit // 2, colours["red"], -1)
    for x, y, radius in cells:
        cv2.circle(image, (x, y), round(1.4 * radius), colours["cytoplasm"], -1)
        cv2.circle(image, (x, y), radius, colours["nucleus"], -1)
    return cv2.GaussianBlur(image, (0, 0), 1)


def radius(mask, unit=48):
    """A mask's radius, in pixels of a smear whose red cells are `unit` across."""
    return np.sqrt(mask.sum() / np.pi) * SPAN * unit / SIDE


@pytest.mark.parametrize("colours", [USUAL, YELLOW, PALE])
@pytest.mark.parametrize("size", [18, 32])
def test_finds_and_outlines_a_cell_at_its_true_size(colours, size):
    cell = find_cell(smear([(90, 150, size)], colours=colours))
    assert cell.found
    assert radius(cell.nucleus) == pytest.approx(size, rel=0.12)
    assert radius(cell.body) == pytest.approx(1.4 * size, rel=0.15)
    assert cell.nucleus[SIDE // 2, SIDE // 2]


def test_stains_are_made_alike():
    cells = [find_cell(smear(colours=colours)) for colours in (USUAL, YELLOW, PALE)]
    assert np.ptp([cell.image[64, 64] for cell in cells], axis=0).max() < 8
    assert np.ptp([cell.plain[64, 64] for cell in cells], axis=0).max() > 60


def test_the_view_hides_the_surroundings():
    cell = find_cell(smear([(160, 120, 18)]))
    assert np.ptp(cell.crop[:15, :, 1]) > 30
    assert (cell.image[:15] == 240).all()
    assert np.ptp(cell.plain[:15, :, 1]) == 0


@pytest.mark.parametrize("size", [(200, 200), (640, 480), (2400, 1800)])
def test_red_cells_set_the_scale_whatever_the_field(size):
    cell = find_cell(smear([(size[0] // 2 - 20, size[1] // 2, 30)], size))
    assert radius(cell.nucleus) == pytest.approx(30, rel=0.15)


@pytest.mark.parametrize("diameter", [12, 20, 32])
def test_ruler(diameter):
    green = smear([], (112, 96), unit=diameter)[..., 1].copy()
    measured, evidence = red_cell_diameter(green, np.ones(green.shape, bool))
    assert measured == pytest.approx(diameter, rel=0.1)
    assert evidence > 1


def test_black_corners_become_glass():
    turned = cv2.warpAffine(smear([(60, 60, 30)]), cv2.getRotationMatrix2D((160, 120), 25, 1), (320, 240))
    cell = find_cell(turned)
    assert radius(cell.nucleus) == pytest.approx(30, rel=0.12)
    assert cell.crop.max(2).min() > 100


@pytest.mark.parametrize("size", [(420, 420), (500, 700)])
@pytest.mark.parametrize("grey", [(34, 30, 32), (45, 30, 50), (70, 70, 65)])
def test_a_grey_surround_is_as_good_as_a_black_one(size, grey):
    middle = size[0] // 2, size[1] // 2
    field = cv2.GaussianBlur(cv2.circle(np.zeros(size[::-1]), middle, 200, 1, -1), (0, 0), 3)[..., None]
    dark, black = (np.uint8(smear([(*middle, 30)], size) * field + np.multiply(c, 1 - field)) for c in (grey, 0))
    (dark_1, dark_2), (black_1, black_2) = (
        [Picture(image).view(View("cell", "none", revision)) for revision in (1, 2)] for image in (dark, black)
    )
    assert Picture(dark).cell(View.newest("cell")).found
    assert np.abs(dark_2 - black_2.astype(int)).mean() < 2
    assert not np.array_equal(dark_1, dark_2)
    np.testing.assert_array_equal(black_1, black_2)


@given(st.integers(8, 90), st.booleans())
def test_a_white_margin_is_not_taken_for_glass(width, round_):
    image = smear([(200, 200, 30)], (400, 400))
    framed = np.pad(image, [(width, width), (width, width), (0, 0)], constant_values=255)
    if round_:
        framed[np.hypot(*(np.indices(framed.shape[:2]) - 200 - width)) > 200] = 255
    assert Picture(framed).cell(View.newest("cell")).stain.glass == pytest.approx(USUAL["glass"], abs=6)


def test_white_glass_and_the_white_around_a_cut_out_cell_are_kept():
    image = smear([(200, 200, 30)], (400, 400))
    bright, alone = np.uint8(np.minimum(image * 1.2, 255)), image[145:255, 145:255].copy()
    alone[np.hypot(*(np.indices(alone.shape[:2]) - 55)) > 44] = 255
    assert without_margin(bright) is bright and without_margin(alone) is alone


def test_purplish_red_cells_and_platelets_are_no_white_cells():
    for image in smear([], colours=USUAL | {"red": (190, 150, 185)}), smear([(160, 120, 7)]):
        assert find_cell(image).cropped
        assert not find_cell(image).found


def test_real_strips_of_red_cells_are_seldom_taken_for_cells(real_data):
    paths = sorted((real_data / "pbc").rglob("[!.]*.jpg"))[::20]
    assert np.mean([find_cell(decode(path)[:80]).found for path in paths]) < 0.1


def test_a_cell_at_the_edge_is_centred():
    assert find_cell(smear([(5, 120, 30)])).nucleus[SIDE // 2, SIDE // 2]


def test_of_several_cells_the_middle_one_is_taken():
    cell = find_cell(smear([(45, 50, 30), (160, 120, 20), (280, 200, 30)]))
    assert radius(cell.nucleus) == pytest.approx(20, rel=0.12)


def test_a_tight_crop_keeps_the_whole_cell():
    cell = find_cell(smear()[70:170, 110:210])
    assert cell.extent == pytest.approx(1, abs=0.1)
    assert cell.nucleus.sum() / cell.body.sum() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "image",
    [smear([]), smear()[..., [1, 1, 1]], np.zeros((8, 8, 3), np.uint8), np.full((9, 900, 3), 200, np.uint8)],
    ids=["red cells", "grey", "black", "flat"],
)
def test_without_a_cell_the_frame_is_used(image):
    cell = find_cell(image)
    assert not cell.found
    assert cell.image.shape == (SIDE, SIDE, 3)
    assert cell.image.mean() == pytest.approx(image.mean(), abs=2)


def test_render_undoes_density():
    image, glass = smear(), np.float32(USUAL["glass"])
    assert np.array_equal(render(density(image, glass), glass), image)


def test_threads_agree_and_the_image_is_untouched():
    image = smear()
    image.flags.writeable = False
    with ThreadPoolExecutor(4) as pool:
        views = list(pool.map(lambda _: find_cell(image).image, range(8)))
    assert all(np.array_equal(view, views[0]) for view in views)


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 230), st.integers(0, 310), st.integers(8, 240), st.integers(8, 320), st.permutations(range(3)))
def test_any_piece_of_a_smear_gives_a_view(top, left, height, width, channels):
    cell = find_cell(smear()[top : top + height, left : left + width, channels])
    for view in (cell.image, cell.plain):
        assert (view.shape, view.dtype) == ((SIDE, SIDE, 3), np.uint8)
    assert cell.nucleus.any()
    assert cell.body[cell.nucleus].all()


@pytest.mark.parametrize("folder", ["bccd/images/TRAIN", "bccd-originals", "pbc", "raabin/Train", "marrow"])
def test_real_cells_are_found(real_data, folder):
    paths = sorted((real_data / folder).rglob("[!.]*.jp*g"))
    if not paths:
        pytest.skip(f"needs {folder}")
    assert np.mean([find_cell(decode(path)).found for path in paths[:: max(len(paths) // 25, 1)]]) > 0.95
