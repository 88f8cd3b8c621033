"""The five ImageNet networks on a GPU from JPEG to store, beside a DataLoader loop and the bare fp16 forward rate.

The weights are random and passed as local files: only the time is measured.
"""

import tempfile

import timm
import torch
from safetensors.torch import save_file

import fusionpipe
from benchmarks import loops
from benchmarks.common import bccd_images, command, linked, report, timed
from benchmarks.scale import tenfold
from fusionpipe.networks.catalogue import entry

NAMES = "resnet50", "efficientnet_b0", "vgg19", "resnet101", "mobilenet"


def main(workspace):
    paths, plain, bare = bccd_images(), 0, 0
    with tempfile.TemporaryDirectory() as weights:
        for name in NAMES:
            model = timm.create_model(entry(name).timm).eval()
            save_file(model.state_dict(), f"{weights}/{name}.safetensors")
            loops.extract(model.cuda(), paths[:128], "cuda", 0, 128)
            plain += timed(loops.extract, model, paths, "cuda", 14, 128)[0]
            model = model.half().to(memory_format=torch.channels_last)
            batch = torch.zeros(256, 3, 224, 224, device="cuda").half().to(memory_format=torch.channels_last)
            with torch.no_grad():
                model(batch).cpu()
                bare += timed(lambda: [model(batch) for _ in range(10)][-1].cpu())[0] / 2560  # noqa: B023
        options = {"features": ",".join(NAMES), "view": "frame", "enhance": "clahe"}
        options["weights"] = ",".join(f"{name}={weights}/{name}.safetensors" for name in NAMES)
        with linked(paths) as (folder, dataset):
            cli = command("features", dataset=dataset, workspace=folder / "a", **options)[0]
            api = timed(fusionpipe.features, dataset=dataset, workspace=folder / "b", **options)[0]
            report(
                f"GPU, {len(paths)} images, seconds",
                plain=plain,
                bare=bare * len(paths),
                cli=cli,
                api=api,
                ratio=plain / api,
            )
            large = timed(fusionpipe.features, dataset=tenfold(workspace), workspace=folder / "c", **options)[0]
            report(
                "GPU, ten times as many, seconds",
                api=large,
                bare=10 * bare * len(paths),
                of_bare=10 * bare * len(paths) / large,
            )
