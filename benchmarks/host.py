"""The CPU's share of the `gpu` benchmark, which needs no GPU: the same job with forward passes that cost nothing."""

import os
import tempfile
import time
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

import fusionpipe
from benchmarks.common import bccd_images, linked, report, timed
from benchmarks.gpu import NAMES, random_networks
from fusionpipe.networks.build import load_layer
from fusionpipe.networks.inference import GPU_BATCH, Runner
from fusionpipe.parallel import processes

WIDTHS = dict(zip(NAMES, (2048, 1280, 4096, 2048, 1024), strict=True))


def idle_network(weights, layer, size, *_):
    load_layer(weights, layer, size)
    return Runner(lambda images: np.ones((len(images), WIDTHS[weights.network]), np.float32), 224)


@contextmanager
def busy_spans():
    """Yield a list that gets the start and the end of each task of a worker process."""
    spans, usual = [], processes.processes

    @contextmanager
    def watched(count):
        def run(*task):
            started, result = time.perf_counter(), inner(*task)
            spans.append((started, time.perf_counter()))
            return result

        with usual(count) as inner:
            yield run

    with patch.object(processes, "processes", watched):
        yield spans


def main(workspace):
    with tempfile.TemporaryDirectory() as weights, linked(bccd_images()) as (folder, dataset):
        options = random_networks(weights)[1] | {"dataset": dataset, "workspace": folder, "device": "cpu"}
        os.sync()  # or the job's own writes wait for those weights
        patched = patch.multiple("fusionpipe.extractors.extract", open_network=idle_network, BATCH=GPU_BATCH)
        with patched, busy_spans() as spans:
            before, wall, after = os.times(), timed(fusionpipe.features, **options)[0], os.times()
    starts, ends = np.array(sorted(spans)).T
    reached = np.maximum.accumulate(ends)
    busy = reached[-1] - starts[0] - (starts[1:] - reached[:-1]).clip(0).sum()
    user, system, *workers = np.subtract(after, before)[:4]
    report("host, seconds", wall=wall, serial=wall - busy, main_cpu=user + system, workers_cpu=sum(workers))
