"""Time and peak memory at ten times BCCD's size. The extra images are BCCD's own, turned and re-encoded."""

import cv2
import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import bccd_images, command, report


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
    dataset = tenfold(workspace)
    data, split = {"dataset": dataset, "workspace": workspace}, {"protocol": "test", "features": "morphology,dinov2"}
    for name, stage, options in (
        ("features", "features", data),
        ("audit", "audit", data),
        ("classify, the default recipe", "classify", data | {"protocol": "grouped-cv"}),
        ("fit", "fit", data),
        (
            "predict",
            "predict",
            {"workspace": workspace, "images": dataset, "model": workspace / "models/bccd-tenfold.fusionpipe"},
        ),
        ("approximate-cubic, one split", "classify", data | split | {"clf": "approximate-cubic"}),
        ("exact cubic-svm in 3 GB, one split", "classify", data | split | {"clf": "cubic-svm"}),
    ):
        seconds, peak = command(stage, **options)
        report(f"124,440 images, {name}", seconds=seconds, GB=peak)
