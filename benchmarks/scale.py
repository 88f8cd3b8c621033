"""Time and peak memory on BCCD and on ten turned, re-encoded copies of it. It needs a new workspace."""

import cv2
import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import BCCD, bccd_images, command, report

HARD = {"protocol": "test", "features": "dinov2:20", "selector": "random"}  # many rows become support vectors


def tenfold(workspace):
    folder = workspace / "data" / "bccd-tenfold"

    def write(number, path):
        image, rng = cv2.imread(str(path)), np.random.default_rng(number)
        (target := folder / path.parent.parent.name / path.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(10):
            turn = cv2.getRotationMatrix2D((160, 120), rng.uniform(-10, 10) + 180 * (copy % 2), rng.uniform(0.95, 1.05))
            cv2.imwrite(
                str(target / f"{number}-{copy}.jpeg"),
                cv2.warpAffine(image, turn, (320, 240)),
                [cv2.IMWRITE_JPEG_QUALITY, 85],
            )

    if not folder.exists():
        Parallel(-1, prefer="threads")(delayed(write)(*item) for item in enumerate(bccd_images()))
    return folder


def main(workspace):
    once, quick = BCCD, workspace / "models" / "morphology.fusionpipe"
    for name, dataset in ("bccd-once", once), ("bccd-tenfold", tenfold(workspace)):
        data, model = {"dataset": dataset, "name": name}, workspace / "models" / f"{name}.fusionpipe"
        for title, stage, options in (
            ("features", "features", data | {"features": "morphology,dinov2"}),
            ("audit", "audit", data),
            ("classify", "classify", data),
            ("approximate-cubic", "classify", data | {"protocol": "test", "clf": "approximate-cubic"}),
            ("cubic-svm", "classify", data | {"protocol": "test", "clf": "cubic-svm"}),
            ("cubic-svm, overlapping classes", "classify", data | HARD | {"clf": "cubic-svm"}),
            ("approximate-cubic, overlapping classes", "classify", data | HARD | {"clf": "approximate-cubic"}),
            ("fit", "fit", data),
            ("fit morphology", "fit", data | {"features": "morphology", "model": quick}),
            ("predict with morphology", "predict", {"images": dataset, "model": quick}),
            *[("predict", "predict", {"images": dataset, "model": model})] * (dataset == once),
        ):
            seconds, peak = command(stage, workspace=workspace, **options)
            report(f"{name}, {title}", seconds=seconds, GB=peak)
