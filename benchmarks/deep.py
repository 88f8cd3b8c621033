"""Three networks on a CPU from JPEG to store, beside a plain loop, the bare forward rate and fp32's values."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import timm
from joblib import cpu_count

import fusionpipe
from benchmarks import loops
from benchmarks.common import bccd_images, command, linked, report, timed
from fusionpipe.networks.catalogue import entry
from fusionpipe.networks.inference import open_network

NAMES = "resnet50", "efficientnet_b0", "mobilenetv2"
COUNT = 3000


def main(workspace):
    plain = bare = 0
    for name in NAMES:
        model = timm.create_model(entry(name).timm, num_classes=0).eval()
        plain += timed(loops.extract, model, bccd_images(256))[0] / 256
        forward, batches = open_network(name).forward, [np.zeros((16, 224, 224, 3), np.uint8)] * 16
        with ThreadPoolExecutor(cpu_count()) as pool:
            list(pool.map(forward, batches[:4]))
            bare += timed(lambda: list(pool.map(forward, batches)))[0] / 256  # noqa: B023
    with linked(bccd_images(COUNT)) as (folder, dataset):
        options = {
            "dataset": dataset,
            "workspace": folder,
            "features": ",".join(NAMES),
            "view": "frame",
            "device": "cpu",
        }
        seconds, peak = command("features", **options)
        rate = COUNT / seconds
        report(
            f"deep, {COUNT} images/s",
            plain=1 / plain,
            bare=1 / bare,
            cli=rate,
            ratio=rate * plain,
            of_bare=rate * bare,
            GB=peak,
        )
        fast, exact = (fusionpipe.features(**options, precision=precision).store for precision in ("fast", "fp32"))
        for name, *stores in zip(NAMES, fast, exact, strict=True):
            a, b = (h5py.File(store)["features"][:] for store in stores)
            report(name, least_cosine=((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min())
        scoring = options | {"clf": "cubic-svm", "protocol": "random-cv"}
        report("accuracy", **{p: fusionpipe.classify(**scoring, precision=p).accuracy[0] for p in ("fast", "fp32")})
