from collections import Counter

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusionpipe.data.dataset import open_dataset
from fusionpipe.data.feature_tables import read_features, write_features
from fusionpipe.data.sheets import read_sheet
from fusionpipe.errors import InputError
from fusionpipe.options import Data

IMAGES = ["a/cell_001.jpg", "a/cell_002.jpg", "b/Zelle_ä_13.PNG"]
LABELS = dict(zip(IMAGES, ["mono", "Lymphocyte, atypical", "mono"], strict=True))
NAMES = [
    IMAGES,
    ["cell_001.jpg", "CELL_002.JPG", "zelle_ä_13.png"],
    ["cell_001", "a\\cell_002.jpg", "C:/x/b/Zelle_ä_13.PNG"],
    ["1", "002", "13.0"],
]


@given(
    st.sampled_from(",;\t"), st.sampled_from(NAMES), st.booleans(), st.booleans(), st.sampled_from(["\n", "\r\n", "\r"])
)
def test_a_sheet_reads_alike_however_it_was_saved(tmp_path_factory, separator, names, title, untidy, end):
    rows = [[" File Name ", "CLASS"] if untidy else ["image", "label"], *zip(names, LABELS.values(), strict=True)]
    lines = [
        separator * untidy + separator.join(f'"{cell}"' for cell in row) + separator * untidy + end * untidy
        for row in rows
    ]
    path = tmp_path_factory.mktemp("sheet") / "labels.csv"
    path.write_bytes(("\ufeff" * untidy + end.join(["Smear labels", ""] * title + lines)).encode())
    assert read_sheet(path, IMAGES).labels == LABELS


def test_a_workbook_with_groups_and_splits(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Labels"],
        [],
        [None, "Image", "Label", "Patient ID", "Split"],
        [None, 1, "x", 7, "Train"],
        [None, 2, "y", "007", "testing"],
    ):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    sheet = read_sheet(tmp_path / "a.xlsx", IMAGES)
    assert sheet.splits == {IMAGES[0]: "train", IMAGES[1]: "test"}
    assert sheet.groups[IMAGES[0]] == sheet.groups[IMAGES[1]] != []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,label\n1,x\n", "could be"),
        ("image,label,Label\n2,x,y\n", "could mean the same"),
        ("cell_002,x\n", "no header"),
        ("image,label\n2,x,y\n", "more cells"),
        ("image,label,split\n2,x,fold1\n", "row 2"),
        ("image,label\n99,x\n", "No row"),
    ],
)
def test_ambiguity_is_named(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_sheet(tmp_path / "a.csv", [*IMAGES, "b/cell_1.jpg"])


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".mat"])
def test_exported_features_come_back_matched_by_image(tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32)
    write_features(
        tmp_path / f"a{suffix}", {"path": IMAGES, "label": list("xyz"), "group": [0, 1, 2]}, ["u", "v"], values
    )
    found, columns = read_features(tmp_path / f"a{suffix}", IMAGES[::-1], np.ones(3, bool))
    assert (columns, found.tolist()) == (["u", "v"], values[::-1].tolist())
    with pytest.raises(InputError, match="no row for 1"):
        read_features(tmp_path / f"a{suffix}", ["other.jpg"], np.ones(1, bool))


def test_a_feature_table_with_decimal_commas_and_remarks(tmp_path):
    (path := tmp_path / "a.csv").write_text("file;area;remarks\ncell_001;1,250;ok\ncell_002;2,5;\n")
    assert read_features(path, IMAGES[:2], np.ones(2, bool))[0].tolist() == [[1.25], [2.5]]
    path.write_text("file;area\ncell_001;1,250\ncell_002;900\n")
    with pytest.raises(InputError, match="thousands"):
        read_features(path, IMAGES[:2], np.ones(2, bool))


def test_the_bccd_originals_work_as_they_are(real_data, tmp_path):
    dataset = open_dataset(Data(dataset=real_data / "bccd-originals", workspace=tmp_path))
    assert set(Counter(dataset.labels)) == {"", "BASOPHIL", "EOSINOPHIL", "LYMPHOCYTE", "MONOCYTE", "NEUTROPHIL"}
    assert dataset.labels[dataset.paths.index("BloodImage_00008.jpg")] == "BASOPHIL"
    assert all(fault in " ".join(dataset.notes) for fault in ("without a file", "several labels"))
