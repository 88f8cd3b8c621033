import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest

import fusionpipe
from fusionpipe.cells.detect import detect
from fusionpipe.counting.annotations import read_box_table
from fusionpipe.counting.differential import differential, is_white
from fusionpipe.counting.records import Box
from fusionpipe.counting.seams import cut_by_shape
from fusionpipe.data.synthetic import field
from fusionpipe.networks.weights import MissingWeights


def counts(path="out/differential.csv"):
    table = pd.read_csv(path).query("count > 0")
    return {(sample, name): count for sample, name, count in table[["sample", "class", "count"]].values}


def totals(path="out/differential.csv"):
    return pd.read_csv(path, dtype={"sample": str}).groupby("sample")["count"].sum().to_dict()


def test_every_cell_is_found_labelled_and_counted_by_sample(cli, model, fields, drawn):
    (fields / "ann/broken.jpg").write_bytes(b"\xff\xd8 no more")
    printed = cli(f"count --images fields --model {model} --out out")
    assert "ann/broken.jpg is unreadable" in printed and "Fewer than 100 white cells" in printed
    cells = pd.read_csv("out/cells.csv")
    assert (
        list(cells)[:9] == ["path", "sample", "cell", "left", "top", "right", "bottom", "label", "p_eosinophil"]
        and len(cells) == 11
    )
    for path, truth in drawn[1].items():
        for kind, (x, y) in truth:
            assert cells.query(f"path == '{path}' and left < {x} < right and top < {y} < bottom").label.item() == kind
    assert totals() == {"ann": 7, "bob": 4} and counts()["ann", "neutrophil"] == 4
    rows = list(openpyxl.load_workbook("out/differential.xlsx").worksheets[0].values)
    assert rows[0][:6] == ("sample", "class", "count", "share", "low", "high") and ("bob", "lymphocyte", 3, 0.75) in [
        row[:4] for row in rows
    ]
    first, feature = cells.iloc[0], json.loads(Path("out/geojson/ann/one.geojson").read_text())["features"][0]
    assert feature["geometry"]["coordinates"][0][::2] == [
        [first.left, first.top],
        [first.right, first.bottom],
        [first.left, first.top],
    ]
    assert feature["properties"]["classification"]["name"] == first.label


def test_samples_come_from_a_pattern_or_a_sheet(count, fields):
    count(group_pattern="one|two")
    assert totals() == {"one": 8, "two": 3}
    (fields / "samples.csv").write_text("File;Patient\nann/one.png;007\nbob/one.png;7\n")
    count()
    assert totals() == {"007": 8, "(no sample)": 3}
    with pytest.raises(fusionpipe.InputError, match=r"finds no sample in ann/two\.png"):
        count(group_pattern="one")


def test_a_zip_is_named_after_itself_and_a_bare_field_counts_nothing(count, fields):
    count(images=shutil.make_archive("carl", "zip", fields / "ann"))
    assert totals() == {"carl": 7}
    Image.fromarray(field([], np.random.default_rng(0))[0]).save("bare.jpg")
    assert count(images="bare.jpg").empty and totals() == {"bare": 0}


def test_a_cell_in_overlapping_fields_counts_once_in_its_own_sample(count, tmp_path):
    image, centres = field(["neutrophil", "lymphocyte"] * 6, np.random.default_rng(1))
    turned = cv2.resize(np.rot90(image[:, 320:]), None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
    for path, part in {
        "a/left": image[:, :640],
        "a/right": cv2.convertScaleAbs(turned, alpha=0.85),
        "b/left": image[:, :640],
    }.items():
        (file := tmp_path / "overlap" / f"{path}.jpg").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(part).save(file)
    cells, shared = count(images="overlap"), ((centres[:, 0] > 320) & (centres[:, 0] < 640)).sum()
    assert totals() == {"a": 12, "b": (centres[:, 0] < 640).sum()}
    twice = cells.flag.str.startswith("duplicate")
    assert shared > 2 and list(cells.label[twice]) == [""] * shared
    cells.assign(label=cells.label.mask(twice, cells.predicted)).to_csv("confirmed.csv", index=False)
    assert list(count(images="overlap", corrections="confirmed.csv").flag).count("corrected") == shared
    assert totals()["a"] == 12


@pytest.mark.parametrize(("overlap", "turned"), [(0.55, False), (0.7, True)])
def test_a_cell_on_the_seam_of_two_tiles_is_counted_once(count, overlap, turned):
    Path("tiles").mkdir()
    for seed in 0, 2, 4:  # in these, the overlap shows more than the cell and bare glass
        image, _ = field(["neutrophil"], np.random.default_rng(seed))
        (cell,) = detect(image := np.ascontiguousarray(image.swapaxes(0, 1)) if turned else image)
        middle, reach = round(cell.centre[0]), round(overlap * (cell.right - cell.left) / 2)
        for name, tile in ("a", image[:, : middle + reach]), ("b", image[:, middle - reach :]):
            Image.fromarray(tile.swapaxes(0, 1) if turned else tile).save(f"tiles/{seed}{name}.png")
    assert sorted(count(images="tiles").query("label != ''").path.str[0]) == ["0", "2", "4"]


@given(st.integers(20, 100), st.integers(0, 3))
def test_a_flat_box_is_cut_only_where_it_lies_on_a_border(depth, edge):
    near, far = (0, depth) if edge < 2 else (400 - depth, 400)
    box = Box(150, near, 250, far) if edge % 2 else Box(near, 150, far, 250)
    offsets = np.linspace(-50, 50, 1001)
    beyond = np.sqrt(2500 - offsets**2)[offsets > depth - 50].sum() / np.sqrt(2500 - offsets**2).sum()
    assert cut_by_shape(box, (400, 400)) == pytest.approx(beyond, abs=0.01)
    assert cut_by_shape(Box(*np.add(box, 100)), (600, 600)) == 0


def test_a_row_without_a_fingerprint_stays_with_the_image_that_it_first_went_to(count, fields):
    Path("out").mkdir()
    Path("out/corrections.csv").write_text("path,cell,label\none.png,1,basophil\n")
    assert [list(count(images=fields / name).label).count("basophil") for name in ("ann", "bob", "ann")] == [1, 0, 1]


def test_the_later_label_of_a_cell_wins_whichever_photograph_has_it(count, fields, capsys):
    def typed(row=None):
        Path("mine.csv").write_text(f"path,cell,label\n{row}\n")
        labels = count(images=fields / "bob", corrections=row and "mine.csv").label
        return [label for label in labels if label in ("basophil", "blast")]

    shutil.copy(fields / "bob/one.png", fields / "bob/again.png")
    assert typed("one.png,1,basophil") == ["basophil"]
    assert typed("again.png,1,blast") == typed() == ["blast"]
    assert "later correction ('blast') wins" in " ".join(capsys.readouterr().err.split())
    assert typed("again.png,1,no correction") == ["basophil"]
    assert typed("one.png,1,no correction") == typed() == []


def test_each_folder_may_have_a_sheet_of_samples(count, fields):
    (fields / "ann/samples.csv").write_text("file,patient\none.png,1\ntwo.png,2\n")
    for images in fields, [fields / "ann", fields / "bob"]:
        count(images=images)
        assert totals() == {"ann/1": 4, "ann/2": 3, "bob": 4}


def test_crops_are_grouped_by_the_counts_patients_before_their_folders(count, fields):
    count(group_pattern="one|two")
    assert set(fusionpipe.crop(images=fields, boxes="out/cells.csv", out="cells").group) == {"one", "two"}
    named = fusionpipe.crop(images=fields, boxes="out/cells.csv", out="cells", group_pattern="ann|bob")
    assert set(named.group) == {"ann", "bob"}


def test_cut_and_tiny_cells_are_flagged_and_in_no_share(count, fields):
    image, ((x, _),) = field(["neutrophil"], np.random.default_rng(2))
    Image.fromarray(image[:, : round(x)] if x > 480 else image[:, round(x) :]).save(fields / "ann/cut.png")
    Image.open(fields / "bob/one.png").reduce(3).save(fields / "bob/one.png")
    cells = count()
    assert cells.query("label == ''").flag.value_counts().to_dict() == {
        "cut by the border": 1,
        "too small to classify": 4,
    }
    assert totals() == {"ann": 7, "bob": 0}


def test_corrections_outlast_reruns_and_renames_but_skip_a_replaced_image(count, fields, capsys):
    cells = count()
    edits = cells.query("path == 'ann/one.png' and label == 'neutrophil'").assign(
        label=["Monocytes", "not a cell", "blast"]
    )
    edits = edits[["path", "left", "top", "right", "bottom", "label", "fingerprint"]]
    edits.assign(left=edits.left + 3).to_csv("mine.csv", index=False, sep=";", encoding="utf-16")
    before = Path("mine.csv").read_bytes()
    assert len(count(corrections="mine.csv")) == 10 and Path("mine.csv").read_bytes() == before
    corrected = counts()
    assert [corrected["ann", name] for name in ("neutrophil", "monocyte", "blast")] == [1, 2, 1]
    (fields / "ann/one.png").rename(fields.parent / "away.png")
    Image.open(fields.parent / "away.png").point(lambda level: level - 1).save(fields / "ann/one.png")
    assert len(count()) == 11 and "3 correction(s) are kept but not applied" in capsys.readouterr().err
    (fields / "ann/one.png").unlink()
    (fields.parent / "away.png").rename(fields / "ann/renamed.png")
    count()
    assert counts() == corrected


def test_edited_outputs_are_kept_and_can_be_corrections(count, capsys):
    count()
    cells = pd.read_csv("out/cells.csv")
    cells.loc[:1, "label"] = "basophil", ""
    cells.to_csv("out/cells.csv", index=False)
    Path("out/geojson/ann/one.geojson").write_text("mine")
    Path("out/corrections.csv").write_text(text := "path,cell,label\nbob/one.png,2,erythroblast\n")
    assert list(count(corrections="out/cells.csv").flag).count("corrected") == 2
    assert "no label for 1 counted cell" in capsys.readouterr().err
    assert Path("out/corrections.csv").read_text() == text and len(list(Path("out").glob("cells-*.csv"))) == 1
    assert next(Path("out").glob("geojson-*/ann/one.geojson")).read_text() == "mine"
    row = pd.read_csv("out/differential.csv").set_index(["sample", "class"]).loc["bob", "erythroblast"]
    assert (row["count"], row.white_cells, row.per_100_white_cells) == (1, 3, pytest.approx(100 / 3))


def test_new_corrections_win_whatever_their_date_and_may_be_named_alike(count, fields):
    def labels(**options):
        return count(images=fields / "bob", **options).label[:2].tolist()

    Path("out").mkdir()
    Path("out/corrections.csv").write_text("path,cell,label\none.png,1,B lymphocyte\none.png,2,T lymphocyte\n")
    assert labels() == ["B lymphocyte", "T lymphocyte"]
    Path("out/corrections.csv").write_text("path,cell,label\none.png,1,monocyte\n")
    os.utime("out/corrections.csv", (0, 0))
    assert labels() == ["monocyte", "T lymphocyte"]
    Path("later.csv").write_text("path,cell,label\none.png,1,artefact\n")
    assert labels(corrections="later.csv") == labels() == ["artefact", "T lymphocyte"]
    assert set(pd.read_csv("out/differential.csv").white_cells) == {3}


def test_a_label_typed_for_a_cell_that_was_not_counted_is_a_correction(tmp_path):
    rows = [f"a.png,1,{label},{flag},monocyte" for flag in ("", "cut by the border") for label in ("", "monocyte")]
    (file := tmp_path / "cells.csv").write_text("\n".join(["path,cell,label,flag,predicted", *rows]))
    assert [each.by_model for each in read_box_table(file)] == [True, True, True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,cell,label\nann/one.png,1,nuetrophil", "Did you mean 'neutrophil'"),
        ("path,cell,label\nann/one.png,99,monocyte", "cell 99"),
        ("path,cell,label\none.png,1,monocyte", "could be"),
        ("path,left,top,right,bottom,label\nann/one.png,1,2,x,4,monocyte", "row 2"),
        ("path,label\nann/one.png,monocyte", "no header row"),
    ],
)
def test_bad_corrections_are_refused(cli, model, fields, text, cause):
    Path("bad.csv").write_text(text)
    assert cause in cli(f"count --images fields --model {model} --corrections bad.csv", 2)


@given(st.lists(st.integers(0, 60), min_size=3, max_size=3))
def test_shares_have_exact_intervals_and_erythroblasts_stay_outside(numbers):
    names = ["erythroblast", "monocyte", "neutrophil"]
    labels = [("s", name) for name in ["neutrophil", *np.repeat(names, numbers)]]
    *white, red = differential(labels, names)
    total = sum(numbers[1:]) + 1
    assert (
        sum(each.share for each in white) == pytest.approx(1) and red.low <= red.share == numbers[0] / total < red.high
    )
    for each in white:
        assert (each.low, each.high) == pytest.approx(binomtest(each.cells, total).proportion_ci(), abs=1e-9)


def test_only_white_cells_are_in_the_denominator():
    names = ["ruptured cell", "nucleated_red_cell", "Red blood cells", "ART", "debris", "PLT", "smart cell"]
    assert list(filter(is_white, names)) == ["ruptured cell", "smart cell"]


def test_predict_gives_a_differential_a_sample(model, smears):
    fusionpipe.predict(model=model, images="smears/test", out="p.csv")
    assert totals("p-differential.csv") == {"test": 12}
    for patient, kind in ("p1", "monocyte"), ("p2", "lymphocyte"):
        shutil.copytree(smears / "test" / kind, f"patients/{patient}")
    Path("patients/samples.csv").write_text("what,it\nis,nobody knows\n")
    fusionpipe.predict(model=model, images="patients", out="p.csv")
    assert counts("p-differential.csv") == {("p1", "monocyte"): 3, ("p2", "lymphocyte"): 3}


def test_the_ready_model_counts_by_default_and_learns_from_corrections(real_data, tmp_path):
    images, out = [real_data / f"bccd-originals/BloodImage_0000{n}.jpg" for n in (0, 1, 2, 3)], tmp_path / "out"
    try:
        cells = fusionpipe.count(images=images, out=out)
    except MissingWeights:
        pytest.skip("DINOv2 cannot be downloaded")
    assert len(cells) == 4 and "p_erythroblast" in cells
    cells.assign(label="blast").to_csv(tmp_path / "corrections.csv", index=False)
    fusionpipe.crop(images=images, boxes=tmp_path / "corrections.csv", out=tmp_path / "taught")
    taught = fusionpipe.fit(base="ready", dataset=tmp_path / "taught", workspace=tmp_path)
    assert set(fusionpipe.count(images=images, out=out, model=taught).predicted) == {"blast"}
