import csv
import os
import re
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

import fusionpipe

ODD = {"monocyte": "=1+1", "lymphocyte": "@x", "neutrophil": "<script>document.title=$1_$"}


@pytest.fixture(scope="module")
def results(pristine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    for old, new in (ODD | {"eosinophil": "eosinophil"}).items():
        shutil.copytree(pristine / "train" / old, folder / "odd" / new)
    shutil.copy(next((folder / "odd/@x").iterdir()), folder / "odd/=1+1/<img src=x>.jpg")
    recipe = folder / "sweep.toml"
    recipe.write_text(
        'features = ["dwt", "lbp"]\nsizes = [5]\nselector = "aco"\nclf = ["lda", "mlp"]\nprotocol = "grouped-cv"\n'
    )
    assert len(fusionpipe.compare(dataset=folder / "odd", workspace=folder, recipe=recipe)) == 6
    fusionpipe.audit(dataset=folder / "odd", workspace=folder)
    return folder / "results/odd"


def test_the_workbook_is_ranked_and_holds_numbers_and_plain_text(results):
    book = openpyxl.load_workbook(results / "results.xlsx")
    header, *rows = book["Leaderboard"].values
    accuracies = [row[header.index("grouped-cv accuracy")] for row in rows]
    assert accuracies == sorted(accuracies, reverse=True) and isinstance(accuracies[-1], float)
    assert "optimistic" in rows[0][-1]
    assert all(
        book[name].freeze_panes and book[name].max_row > 1
        for name in ("Grid", "Classes", "Confusion", "Selected", "Errors", "Settings")
    )
    assert len(book["Chart"]._charts) == 1
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert set(ODD.values()) <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" for cell in cells)


def test_csv_text_is_never_a_formula(results):
    with (results / "groups.csv").open(encoding="utf-8") as stream:
        paths = [row["path"] for row in csv.DictReader(stream)]
    assert "'=1+1/<img src=x>.jpg" in paths
    assert not any(path.startswith(("=", "@")) for path in paths)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize(
    ("page", "texts"),
    [
        ("report", ["ACO convergence", "ROC curves", "We classified"]),
        ("audit", ["Identical files under two labels: 1", "&lt;img src=x&gt;"]),
    ],
)
def test_pages_in_a_browser(results, tmp_path, page, texts):
    probe = "<script>onload = () => document.body.dataset.seen = [...document.images].filter(i => i.naturalWidth).length + '/' + document.images.length + '/' + document.scripts.length</script>"  # noqa: E501
    alone = tmp_path / "page.html"  # away from figures/, to show that it is self-contained
    alone.write_text((results / f"{page}.html").read_text(encoding="utf-8") + probe, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", "--dump-dom", alone.as_uri()]
    dom = subprocess.run(words, capture_output=True, text=True, timeout=90).stdout
    loaded, images, scripts = map(int, re.search(r'data-seen="(\d+)/(\d+)/(\d+)"', dom).groups())
    assert (loaded, scripts) == (images, 1) and images >= 7
    assert all(text in dom for text in texts)


def test_pbc_audit(real_data, tmp_path):
    fusionpipe.audit(dataset=real_data / "pbc", workspace=tmp_path)
    page = Path(tmp_path, "results/pbc/audit.html").read_text(encoding="utf-8")
    assert all(
        text in page for text in ("Identical files under two labels: 1", "BNE_191112", "EO_225902", ".DS_169665.jpg")
    )
