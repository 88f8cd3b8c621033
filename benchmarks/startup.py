"""Commands that have next to nothing to do."""

import tempfile

from benchmarks.common import bccd_images, command, report


def main(workspace):
    def best(stage, **options):
        return min(command(stage, **options)[0] for _ in range(4))

    report("--help", seconds=best("--help"))
    report("features with nothing to do", seconds=best("features", dataset="bccd", workspace=workspace))
    with tempfile.TemporaryDirectory() as folder:
        command("fit", dataset="bccd", features="morphology", model=f"{folder}/model", workspace=workspace)
        report(
            "predict one image",
            seconds=best("predict", model=f"{folder}/model", images=bccd_images(1)[0], workspace=folder),
        )
