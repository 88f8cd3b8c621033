import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fusionpipe
from fusionpipe.data.synthetic import write_smears
from fusionpipe.experiments.results import load_results, set_current
from fusionpipe.files import write_text
from fusionpipe.report.board import leaderboard
from fusionpipe.report.methods import describe
from fusionpipe.report.publish import publish

CLASSIFY = "classify --dataset smears --features dwt --view frame --protocol grouped-cv --clf"
RESULTS = Path("results/smears")


def test_the_leaderboard_shows_the_folds_that_were_asked_for_last(smears, cli):
    for folds in 5, 3:
        cli(f"{CLASSIFY} lda --folds {folds}")
    for run in load_results(RESULTS) * 2:
        set_current(RESULTS, run.row.data, run.row.folds)
        assert publish(RESULTS)[0].main.row.n_splits == run.row.n_splits


def test_rows_of_an_edited_table_lose_their_rank(smears, cli):
    for block in "fch", "glcm", "fch":
        fusionpipe.export(dataset=smears, features=block, view="frame", out="mine.csv")
        last = fusionpipe.classify(dataset=smears, features="mine.csv", clf="lda").experiment[0]
        best, *others = publish(RESULTS)
        assert (best.main.row.experiment, best.rank) == (last, 1)
        assert all(entry.rank is None and entry.name.endswith("earlier mine.csv") for entry in others)
    assert len(others) == 1


def test_scores_on_other_test_images_do_not_share_a_column(smears, cli):
    write_smears(Path("new"), train=3, test=0, seed=1)
    cli(f"{CLASSIFY} lda,logistic --test new")
    shutil.rmtree("new/train/monocyte")
    cli(f"{CLASSIFY} lda --test new")
    columns = {entry.main.row.classifier: set(entry.runs) - {"grouped-cv"} for entry in publish(RESULTS)}
    assert columns == {"lda": {"test on new"}, "logistic": {"test on new (other split: 12 images)"}}
    (lda,) = (entry for entry in publish(RESULTS) if entry.main.row.classifier == "lda")
    assert "of 3 classes" in describe(lda, "").paragraphs[1] and "no monocyte" in lda.runs["test on new"].row.note
    min(smears.glob("train/*/*")).unlink()
    assert "other images, labels or groups" in cli("report --dataset smears")
    assert "test on new" in (RESULTS / "tables/leaderboard.tex").read_text()


def test_a_row_that_omits_a_class_does_not_outrank_those_that_have_it(smears, cli):
    (smears / "train/odd").mkdir()
    for path in sorted(smears.glob("train/monocyte/*"))[:3]:
        path.rename(smears / "train/odd" / path.name)
    cli(f"{CLASSIFY} logistic --folds 3")
    cli(f"{CLASSIFY} lda --folds 5")
    whole, fewer = (entry.main.row for entry in publish(RESULTS))
    assert whole.n_images > fewer.n_images and whole.accuracy < fewer.accuracy


def test_a_patient_column_is_no_feature(smears):
    fusionpipe.export(dataset=smears, features="dwt", view="frame", out="mine.csv")
    table = pd.read_csv("mine.csv").drop(columns="group").rename(columns={"path": "FileName_Orig"})
    table.assign(ImageNumber=table.index + 1, Ward=table.index // 2, Metadata_Plate=table.index // 7).to_csv("mine.csv")
    rows = fusionpipe.classify(dataset=smears, features="mine.csv", clf="lda", labels="mine.csv", group_column="Ward")
    assert set(rows.n_features) == {12}


def test_few_groups_are_said_to_be_too_few(smears, cli):
    for number, path in enumerate(sorted(smears.glob("*/*/*"))):
        path.rename(path.with_name(f"p{number % 5}_{number}{path.suffix}"))
    assert "not shown to be worse" in cli(f"{CLASSIFY} lda,logistic")
    printed = cli(f"{CLASSIFY} lda,logistic --group-pattern '(p[0-9])_'")
    assert "too few groups" in printed and "not shown" not in printed


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ("auto --features dwt,fch", ["late fusion", "Wolpert", "Mallat", "used whole"], ["serial", "CLAHE", "reduced"]),
        (
            "cubic-svm --features dwt:4,fch --enhance clahe --extras balance --seed 1,2",
            ["serial fusion", "Cortes", "Zuiderveld", "ANOVA", "4 of dwt", "same weight", "seeds 1 and 2"],
            ["late fusion", "Tsamardinos", "Haralick"],
        ),
        ("lda --selector anova", ["The 12 features"], ["ANOVA"]),
        ("lda --selector anova --features dwt,fch --total 99", ["The 28 features"], ["selected"]),
        ("lda --selector pca", ["principal", "on average"], []),
        ("lda --features mine.py:area", ["were outlined"], ["normalised"]),
        ("lda,logistic", ["best of 2", "Tsamardinos I", "No patients or slides"], ["fusion)"]),
    ],
)
def test_the_methods_are_those_of_the_winning_row(smears, cli, options, said, unsaid):
    Path("mine.py").write_text("def area(image, body):\n    return body.sum()\n")
    cli(f"{CLASSIFY} {options}")
    text = " ".join(pd.read_excel(RESULTS / "results.xlsx", "Methods", header=None)[0].dropna())
    assert [word for word in (*said, *unsaid) if word in text] == said


def test_seeds_make_one_row_and_views_make_several(smears, cli):
    printed = cli(f"{CLASSIFY} fine-knn --seed 0,1,2 --enhance none,CLAHE --group-pattern '_(0..)[.]'")
    rows, book = pd.read_csv(RESULTS / "results.csv"), pd.read_excel(RESULTS / "results.xlsx", None)
    board, scores = book["Leaderboard"].set_index("enhance").sort_index(), rows.groupby("enhance").accuracy
    assert (len(rows), board.seed.tolist()) == (6, ["0,1,2"] * 2) and scores.std().max() > 0
    assert board["grouped-cv accuracy"].tolist() == pytest.approx(scores.mean().tolist())
    assert board["seed spread"].tolist() == pytest.approx(scores.std().tolist())
    assert "fine-knn / enhance=clahe" in printed and " ± " in printed and "best of 2," in printed
    groups = book["Groups"].query("rank == 1")
    assert len(groups) == 12 and np.average(groups.accuracy, weights=groups.images) == pytest.approx(
        scores.mean().max()
    )
    cli(f"{CLASSIFY} fine-knn --seed 3 --folds 3")
    assert [entry.seeds for entry in publish(RESULTS) if entry.main.row.enhance == "none"] == [[3]]
    for wrong in "--seed 0,x", "--seed 0,-1", "--view cell,fram", "--enhance none,no":
        cli(f"{CLASSIFY} lda {wrong}", 2)


def test_only_what_has_changed_is_written_again(smears, cli, monkeypatch):
    drawn, line = [], CLASSIFY.replace("classify", "compare")

    def save(figure, dataset, name):
        drawn.append(name)
        for kind in "png", "svg":
            write_text(dataset.results / f"figures/{name}.{kind}", "")

    def times():
        return [(RESULTS / name).stat().st_mtime_ns for name in ("results.csv", "results.xlsx", "report.html")]

    monkeypatch.setattr("fusionpipe.report.figures.save", save)
    cli(f"{line} linear-svm")
    assert "gives votes or margins, not probabilities" in (RESULTS / "report.html").read_text(encoding="utf-8")
    assert set(pd.read_excel(RESULTS / "results.xlsx", "Calibration").probabilities) == {"after temperature scaling"}
    before, _ = times(), drawn.clear()
    cli(f"{line} linear-svm"), cli(f"{CLASSIFY} linear-svm")
    assert times() == before
    (RESULTS / "results.xlsx").unlink()
    cli(f"{CLASSIFY} linear-svm")
    assert "Learning" in pd.read_excel(RESULTS / "results.xlsx", None)
    (RESULTS / "tables/classes.tex").write_text("mine")
    cli(f"{line} coarse-knn")
    assert drawn == ["accuracy-time"]
    assert [path.read_text() for path in RESULTS.glob("tables/classes-*.tex")] == ["mine"]


def test_runs_of_the_first_release_get_todays_intervals(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats/v1.zip") as archive:
        archive.extractall(tmp_path)
    runs = load_results(tmp_path / RESULTS)
    saved = {run.path: run.row for run in runs}
    for run in (entry.main for entry in leaderboard(runs)):
        assert run.row.accuracy == saved[run.path].accuracy
        assert run.row.accuracy_low != saved[run.path].accuracy_low
        assert run.row.classifier != "lda"


def edits(value):
    """Yield copies of a record with one value, at any depth, removed or replaced."""
    for key in value if isinstance(value, dict) else range(min(1, len(value))) if isinstance(value, list) else ():
        for new in "text", None, [], {"a": 1}, -3, *edits(value[key]):
            copy = value.copy()
            copy[key] = new
            yield copy
        del (copy := value.copy())[key]
        yield copy


def test_no_edit_of_a_run_record_gives_a_traceback(smears, cli, monkeypatch):
    monkeypatch.setattr("fusionpipe.report.publish._write", lambda path, write: write(path))
    cli(f"{CLASSIFY} lda,logistic")
    path = load_results(RESULTS)[0].path
    arrays = dict(np.load(path))
    records = list(edits(json.loads(arrays["record"].tobytes())))
    texts = [b"{", b"[]", *(json.dumps(records[i]).encode() for i in np.random.default_rng(0).choice(len(records), 60))]
    changes = [{"record": np.frombuffer(text, np.uint8)} for text in texts]
    changes += [{name: new} for name, array in arrays.items() for new in (array[:-1], np.array(["a"]))]
    for change in changes:
        np.savez(path, **arrays | change)
        assert len(publish(RESULTS)) == 1 + path.exists()
    assert "1 to run" in cli(f"{CLASSIFY} lda,logistic")


def test_rows_that_differ_only_in_a_networks_settings_say_so(smears, cli):
    for seed in 0, 1:
        cli(f"{CLASSIFY} lda --seed {seed}")
    runs = load_results(RESULTS)
    for run, size in zip(runs, (64, 96), strict=True):
        run.details.settings["blocks"][0]["source"] |= {"size": size, "turns": size // 32, "precision": "fast"}
    assert {entry.name for entry in leaderboard(runs)} == {"dwt / lda / size=64 turns=2", "dwt / lda / size=96 turns=3"}


def test_a_selector_that_changes_nothing_does_not_win_the_tie(smears, cli):
    cli(f"{CLASSIFY} lda --selector anova,none")
    assert [entry.name for entry in publish(RESULTS)] == ["dwt / lda", "dwt / anova / lda"]
