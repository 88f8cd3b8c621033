"""Each stage on a small set and on ten times as much, as a command and as a call. It needs the whole of Raabin."""

import contextlib
import io
import shutil
import tempfile
from pathlib import Path

import numpy as np

import fusionpipe
from benchmarks.common import command, linked, report, timed
from benchmarks.counting import camera_fields
from fusionpipe.data.known import data_folder

CELLS, FIELDS, FEW = 200, 20, 25


def jobs(cells, fields, few, halves):
    """Yield a title, a stage and its options. Each job uses what those before it left in the workspace."""
    yield "features, the default recipe's", "features", {"dataset": cells, "features": "morphology,dinov2"}
    yield "audit", "audit", {}
    yield "classify", "classify", {}
    for selector in "aco", "mrmr", "stepwise":
        yield f"{selector}, total=50", "classify", {"selector": selector, "total": 50, "clf": "cubic-svm"}
    for clf in "patternnet", "random-forest", "gradient-boosting":
        yield clf, "classify", {"clf": clf, "features": "morphology"}
    yield "compare, forwards", "compare", {"features": "morphology,dinov2,lbp,fch", "search": "forward"}
    yield "report", "report", {}
    yield "fit the best", "fit", {"experiment": "best"}
    yield "predict, ready", "predict", {"images": cells, "model": "ready"}
    yield "classify, ready", "classify", {"model": "ready"}
    yield "train an adapter", "train", {"network": "dinov2", "adapter": 16, "epochs": 1}
    pooled = {"dataset": halves, "protocol": "leave-one-set-out", "features": "morphology,dinov2"}
    yield "pooled", "classify", pooled
    yield "adapt ready", "fit", {"dataset": few, "base": "ready"}
    yield "count", "count", {"images": fields}
    yield "crop", "crop", {"images": fields, "out": "crops"}


def measure(times):
    paths = np.random.default_rng(0).permutation(sorted(data_folder().resolve().glob("raabin/TestA/*/*")))
    paths = paths[: CELLS * times]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        parts = {"cells": paths, "few": paths[: FEW * times], "even": paths[::2], "odd": paths[1::2]}
        for name, some in parts.items():
            with linked(some) as (_, dataset):
                shutil.move(dataset, folder / name)
        camera_fields(folder / "fields", FIELDS * times)
        listed = jobs(*(folder / name for name in ("cells", "fields", "few")), f"{folder / 'even'},{folder / 'odd'}")
        for title, stage, options in listed:
            with working_in(folder / "command"):
                seconds, peak = command(stage, **options)
            with working_in(folder / "call"), contextlib.redirect_stdout(io.StringIO()):
                call = np.nan if stage == "report" else timed(getattr(fusionpipe, stage), **options)[0]
            report(f"x{times}, {title}", command=seconds, call=call, peak_gb=peak)


def working_in(folder):
    folder.mkdir(exist_ok=True)
    return contextlib.chdir(folder)


def main(_):
    with tempfile.TemporaryDirectory() as folder:  # so that no row pays for compiling or converting
        fusionpipe.classify(dataset="demo", features="morphology,dinov2,lbp", workspace=folder)
        fusionpipe.predict(images=Path(folder, "features/demo/synthetic/test"), workspace=folder)
    for times in 1, 10:
        measure(times)
