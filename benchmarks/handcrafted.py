"""The four handcrafted blocks from JPEG to store, beside scikit-image and PyWavelets on the same cores."""

import time

from joblib import Parallel, delayed

import fusionpipe
from benchmarks import plain
from benchmarks.common import bccd_images, command, linked, report, timed
from fusionpipe.data.decode import decode
from fusionpipe.extractors.blocks import make_block
from fusionpipe.extractors.extract import Extractor

OPTIONS = {"features": "glcm,lbp,dwt,fch", "view": "frame"}


def usual(path):
    image = decode(path)
    return [block(image) for block in (plain.glcm, plain.lbp, plain.dwt, plain.fch)]


def main(workspace):
    with Parallel(-1) as parallel:
        parallel(map(delayed(usual), bccd_images(8)))
        rate = 400 / timed(parallel, map(delayed(usual), bccd_images(400)))[0]
    for paths in bccd_images(500), bccd_images():
        with linked(paths) as (folder, dataset):
            cli = len(paths) / command("features", dataset=dataset, workspace=folder / "a", **OPTIONS)[0]
            api = len(paths) / timed(fusionpipe.features, dataset=dataset, workspace=folder / "b", **OPTIONS)[0]
        report(
            f"handcrafted, {len(paths)} images/s",
            plain=rate,
            cli=cli,
            api=api,
            cli_ratio=cli / rate,
            api_ratio=api / rate,
        )
    images = list(map(decode, bccd_images(500)))
    extractor = Extractor([make_block("morphology", "cell", "none")])
    list(extractor.stream(images[:32], lambda image: image))
    started = time.process_time()
    list(extractor.stream(images, lambda image: image))
    report("cell view and morphology", core_ms_an_image=(time.process_time() - started) * 1000 / len(images))
