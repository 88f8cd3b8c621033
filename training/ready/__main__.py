"""Rebuild the ready model's weights from the public sets under FUSIONPIPE_DATA. docs/ready-model.md has the method."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fusionpipe.cells.boxed import SIDE
from fusionpipe.cells.views import NEWEST
from fusionpipe.files import digest
from fusionpipe.model.ready import RARE
from fusionpipe.networks.adapter import add_adapters, tuned_tensors
from fusionpipe.networks.build import load
from fusionpipe.networks.devices import pick_device
from fusionpipe.networks.schedule import named_schedule
from fusionpipe.networks.training import save_tensors, train
from fusionpipe.networks.weights import FORMAT, MARK, READY_FILE, find_weights
from training.ready.cells import ERYTHROBLAST, IMMATURE, NO_CELL, OTHER, OUTPUTS, gather
from training.ready.signs import write_signs

RANK = 16
ENOUGH = 400  # cells of a class. A rare class with fewer is drawn less often, or it would claim all that is unfamiliar.
SHARES = {IMMATURE: 0.5, ERYTHROBLAST: 0.4, OTHER: 0.2, NO_CELL: 0.4}  # of the draws, against 1 for a normal class


def chances(cells, usable):
    """Return each cell's chance of being drawn. Within a class, a small set counts for more than its size."""
    weights = np.zeros(len(usable))
    for label in np.unique(cells.labels[usable]):
        rows = np.flatnonzero(usable & (cells.labels == label))
        _, sets, counts = np.unique(cells.sets[rows], return_inverse=True, return_counts=True)
        shares = np.minimum(counts, ENOUGH) ** 0.7
        share = SHARES.get(label, 1) * (min(1, len(rows) / ENOUGH) if label in RARE else 1)
        weights[rows] = share * (shares / shares.sum() / counts)[sets]
    return weights / weights.sum()


def main(out, leave_out, steps, workspace, device):
    cells, rng, base = gather(workspace), np.random.default_rng(0), find_weights("dinov2")
    left_out = leave_out.split(",")
    usable = ~np.isin(cells.sets, left_out) & ~np.isin(cells.labels, left_out)
    watched = rng.permutation(np.flatnonzero(usable))[:200]  # to see that training works; nothing is chosen on them
    schedule = replace(named_schedule("dinov2", "short", RANK), balance=False)
    rows = rng.choice(len(usable), steps * schedule.batch, p=chances(cells, usable))
    torch.manual_seed(0)
    network = load(base, SIDE, len(OUTPUTS))
    add_adapters(network.body, RANK)
    codes, checkpoint = np.array([OUTPUTS.index(label) for label in cells.labels]), workspace / digest([out, steps])
    train(
        network,
        torch.from_numpy(cells.images),
        codes,
        (rows, watched),
        schedule,
        torch.device(pick_device(device)),
        0,
        checkpoint,
    )
    checkpoint.unlink()
    seen = [*cells.hashes[usable], *([] if "bccd-originals" in left_out else cells.copies)]
    record = {"format": FORMAT, "network": base.network, "base": base.digest, "size": SIDE, "classes": OUTPUTS}
    record |= {"view": "box", "enhance": "none", "view_revision": NEWEST["box"], "cells": True}
    record |= {"dataset": ", ".join(dict.fromkeys(cells.sets[usable])), "images": len(set(cells.hashes[usable]))}
    record |= {"marks": sorted({key[:MARK] for key in seen}), "steps": steps}
    save_tensors(out, {name: tensor.half() for name, tensor in tuned_tensors(network.body).items()}, record)
    if out == READY_FILE:
        write_signs(workspace)
    print(f"Weights: {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=READY_FILE)
    parser.add_argument("--leave_out", default="", help="sets or classes not to train on, for scoring")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--workspace", type=Path, default=Path("build"))
    parser.add_argument("--device", default="auto")
    main(**vars(parser.parse_args()))
