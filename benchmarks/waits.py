"""Whole commands beside release 0.1.1, which is taken from git. Each side starts from an empty workspace and cache."""

import io
import os
import subprocess
import tarfile
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import bccd_images, command, labelled_blocks, linked, report, timed
from benchmarks.svm import CUBIC
from fusionpipe.data.known import data_folder
from fusionpipe.learn.folds import k_folds

RELEASE, TREE = "0018375", Path(__file__).resolve().parents[1]
RECIPE, WIDE = "morphology,dinov2", "efficientnet_b0"


def bccd(workspace, released):
    given = {"dataset": "bccd", "workspace": workspace}
    yield "the main job", command("features", **given)
    yield "the main job", command("classify", selector="aco", clf="cubic-svm", **given)
    yield "classify", command("classify", **given)
    yield "compare, 27 experiments", command("compare", **given, **({} if released else {"search": "alone"}))
    yield "cubic SVM", command("classify", features=WIDE, clf="cubic-svm", protocol="grouped-cv", seed=1, **given)
    if not released:
        report("scikit-learn's folds of that cubic SVM", seconds=plain_svm(workspace))


def plain_svm(workspace):
    blocks, labels, groups = labelled_blocks(workspace, dataset="bccd", features=WIDE)
    pipeline, folds = make_pipeline(StandardScaler(), SVC(**CUBIC)), k_folds(labels, groups, 5, 1)
    return timed(cross_val_predict, pipeline, blocks[WIDE], labels, cv=folds, n_jobs=2)[0]


def pbc(workspace, _):
    yield "the default recipe on PBC", command("classify", dataset="pbc", features=RECIPE, workspace=workspace)


def small(workspace, _):
    paths = np.random.default_rng(0).permutation(sorted(data_folder().resolve().glob("raabin/*/*/*")))
    for use, some in ("first", paths[:500]), ("later", paths[-500:]):
        with linked(some) as (folder, dataset):
            for stage in "features", "classify":
                yield f"500 images, {use} use", command(stage, dataset=dataset, workspace=folder)
            if use == "later":
                command("fit", model=workspace / "model", workspace=folder)
    with patch.dict(os.environ, HF_ASSETS_CACHE=str(workspace / "other")):
        for use in "first", "later":
            given = {"model": workspace / "model", "images": bccd_images(1)[0], "workspace": workspace}
            yield f"predict on one image, {use} use", command("predict", **given)


def measure(job, tree):
    """Return the seconds and peak GB of each of a job's rows. `python -m` runs the package of the folder it is in."""
    rows = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, HF_ASSETS_CACHE=folder, FUSIONPIPE_DATA=str(data_folder().resolve())),
        chdir(tree),
    ):
        for name, cost in job(Path(folder), tree != TREE):
            rows[name].append(cost)
    return {name: (sum(s for s, _ in costs), max(gb for _, gb in costs)) for name, costs in rows.items()}


def main(_, jobs=(small, bccd, pbc)):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=TREE, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as old, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(old, filter="data")
        for tree in old, TREE:  # Numba compiles once after each install
            with chdir(tree), tempfile.TemporaryDirectory() as folder:
                command("classify", dataset="demo", features="morphology:9,lbp", selector="aco", workspace=folder)
                command("classify", dataset="demo", features="glcm,dwt,fch", clf="cubic-svm", workspace=folder)
        for job in jobs:
            before, now = measure(job, old), measure(job, TREE)
            for name, (seconds, gb) in now.items():
                report(name, released=before[name][0], seconds=seconds, ratio=before[name][0] / seconds, peak_gb=gb)
