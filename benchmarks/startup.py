"""Commands that have next to nothing to do."""

import os
import shutil
import tempfile
from unittest.mock import patch

from benchmarks.common import bccd_images, command, report


def main(workspace):
    def best(stage, **options):
        return min(command(stage, **options)[0] for _ in range(4))

    report("--help", seconds=best("--help"))
    report("features with nothing to do", seconds=best("features", dataset="bccd", workspace=workspace))
    for features in "morphology", "morphology,dinov2":
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, HF_ASSETS_CACHE=folder):
            command("fit", dataset="bccd", features=features, model=f"{folder}/model", workspace=workspace)
            shutil.rmtree(f"{folder}/fusionpipe", ignore_errors=True)
            options = {"model": f"{folder}/model", "images": bccd_images(1)[0], "workspace": folder}
            first = command("predict", **options)[0]
            report(f"predict one image with {features}, seconds", first=first, later=best("predict", **options))
