import csv
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fusionpipe.data.copies import find_copies
from fusionpipe.data.copies.search import candidates
from fusionpipe.data.copies.sketch import sketch
from fusionpipe.data.copies.verify import same_picture

SIDE = 240


def smear(seed, red_cells=22):
    """Red cells scattered around a white cell that has the same place, size and colour in every image."""
    rng = np.random.default_rng(seed)
    image = np.full((SIDE, SIDE, 3), (225, 215, 205), np.uint8)
    for centre in rng.integers(0, SIDE, (red_cells, 2)).tolist():
        cv2.ellipse(image, centre, rng.integers(14, 21, 2).tolist(), rng.uniform(0, 180), 0, 360, (195, 145, 150), -1)
        cv2.circle(image, centre, int(rng.integers(4, 9)), (215, 190, 185), -1)
    chromatin = cv2.GaussianBlur(rng.normal(0, 160, (SIDE, SIDE)), (0, 0), 3)[..., None] + (100, 60, 150)
    nucleus = cv2.circle(np.zeros((SIDE, SIDE), np.uint8), (SIDE // 2, SIDE // 2), 30, 1, -1)[..., None]
    return cv2.GaussianBlur(np.where(nucleus, chromatin, image), (0, 0), 1).clip(0, 255).astype(np.uint8)


def warp(image, angle=0, zoom=1, shear=0, shift=0, **border):
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), angle, zoom)
    matrix = matrix @ [[1, shear, shift - shear * SIDE / 2], [0, 1, shift], [0, 0, 1]]
    return cv2.warpAffine(image, matrix, (SIDE, SIDE), **border)


def dust(image):
    shade = np.ones((SIDE, SIDE), np.float32)
    for x, y, radius in np.random.default_rng(0).integers((5, 5, 2), (SIDE - 5, SIDE - 5, 7), (25, 3)).tolist():
        cv2.circle(shade, (x, y), radius, 0.3, -1)
    return (image * shade[..., None]).astype(np.uint8)


def scale_bar(image):
    image = cv2.rectangle(image.copy(), (140, 220), (230, 226), (0, 0, 0), -1)
    return cv2.putText(image, "10 um", (145, 212), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 2)


@pytest.fixture
def groups_of(tmp_path):
    def run(images, **options):
        paths = [tmp_path / f"{index}.png" for index in range(len(images))]
        for index, (path, image) in enumerate(zip(paths, images, strict=True)):
            Image.fromarray(image).save(path, compress_level=index % 2)
        return find_copies(paths, **options).tolist()

    return run


CHANGES = {
    "re-encoded": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1),
    "shrunk": lambda image: cv2.resize(image, (80, 80), interpolation=cv2.INTER_AREA),
    "stretched": lambda image: cv2.resize(image, (1200, 900)),
    "mirrored": lambda image: image[::-1],
    "cropped": lambda image: image[20:190, 50:220],
    "sheared": lambda image: warp(image, shear=0.25, shift=20),
    "rotated on black": lambda image: warp(image, 40),
    "rotated on white": lambda image: warp(image, 130, borderValue=(255, 255, 255)),
    "rotated, reflected": lambda image: warp(image, 220, 0.8, borderMode=cv2.BORDER_REFLECT),
    "rotated, edge repeated": lambda image: warp(image, 310, 0.8, borderMode=cv2.BORDER_REPLICATE),
    "widely padded": lambda image: np.pad(image, ((30, 300), (200, 100), (0, 0))),
    "tinted": lambda image: (image * (0.5, 0.7, 0.6) + 60).astype(np.uint8),
    "grey": lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_copy_joins_its_original_and_no_other_image_changed_alike(groups_of, change):
    originals = [smear(seed) for seed in range(3)]
    assert groups_of(originals + [change(image) for image in originals]) == [0, 1, 2, 0, 1, 2]


@given(st.integers(0, 999), st.floats(0, 360), st.floats(0.8, 1.25), st.floats(-0.15, 0.15), st.sampled_from([1, -1]))
def test_any_moderate_warp_is_the_same_picture_and_no_other(seed, angle, zoom, shear, mirror):
    copy = sketch(warp(smear(seed)[::mirror], angle, zoom, shear))
    assert same_picture(sketch(smear(seed)), copy)
    assert not same_picture(sketch(smear(seed + 1)), copy)


@pytest.mark.parametrize("red_cells", [22, 0])
@pytest.mark.parametrize("mark", [dust, scale_bar])
@pytest.mark.parametrize(("marked", "count"), [(2, 2), (4, 12), (12, 12)])
def test_marks_in_one_place_do_not_join_unrelated_images(groups_of, mark, marked, count, red_cells):
    images = [smear(seed, red_cells) for seed in range(count)]
    assert groups_of([mark(image) for image in images[:marked]] + images[marked:]) == list(range(count))


def test_marked_images_still_join_their_own_copies(groups_of):
    marked = [scale_bar(dust(smear(seed))) for seed in range(4)]
    assert groups_of(marked + [warp(image, 25) for image in marked]) == [0, 1, 2, 3] * 2


def test_many_close_copies_do_not_hide_a_distant_family(groups_of):
    families = [smear(0), warp(smear(0), 70, 1.2, 0.2), smear(1)]
    assert groups_of([image + step for image in families for step in range(20)]) == [0] * 40 + [1] * 20


def test_fewest_images(groups_of):
    assert groups_of([]) == []
    assert groups_of([smear(0)]) == [0]
    assert groups_of([smear(0), smear(0)[::-1]]) == [0, 0]


def test_flat_images_join_only_when_their_pixels_are_equal(groups_of):
    assert groups_of([np.full((40, 40), level, np.uint8) for level in (0, 0, 255, 90)]) == [0, 0, 1, 2]


def test_odd_sizes_stay_apart(groups_of):
    rng = np.random.default_rng(0)
    shapes = [(8, 8), (8, 8), (32, 32), (32, 32), (8, 50_000), (50_000, 8), (1500, 2000)]
    line = cv2.line(np.zeros((100, 100), np.uint8), (0, 50), (99, 50), 255, 2)
    assert groups_of([rng.integers(0, 256, shape, np.uint8) for shape in shapes] + [line]) == list(range(8))


def test_progress_rises_to_one(groups_of):
    shares = []
    groups_of([smear(0), smear(1)], progress=shares.append)
    assert shares == sorted(shares)
    assert shares[0] >= 0 and shares[-1] == 1


def test_the_search_finds_a_planted_pair_whatever_the_number_of_threads():
    points = np.random.default_rng(0).normal(size=(300, 20, 32))
    points[299] = points[7] + 0.1 * points[299]
    descriptors = list((127 * points / np.linalg.norm(points, axis=2, keepdims=True)).astype(np.int8))
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(4) as four:
        found = candidates(descriptors, np.arange(300), 0, one)
        assert np.array_equal(found, candidates(descriptors, np.arange(300), 0, four))
    assert found[0].tolist() == [7, 299]


def test_reading_the_revision_imports_nothing_heavy():
    code = "import sys, fusionpipe.data.copies; sys.exit(bool({'cv2', 'numba', 'scipy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bccd_groups_are_its_smears(real_data):
    with (real_data / "bccd-sources.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "TEST_SIMPLE" not in row["path"]][::40]
    groups = find_copies([real_data / "bccd" / row["path"] for row in rows])
    found, source, field = (
        np.triu(labels[:, None] == labels, 1)
        for labels in (groups, *(np.array([row[column] for row in rows]) for column in ("source", "field")))
    )
    assert found[source].mean() >= 0.99
    assert field[found].mean() >= 0.98
