"""Write the signs by which the ready model knows its training images once they are saved again."""

import numpy as np

from fusionpipe.data.dataset import open_dataset
from fusionpipe.data.prints import signs_of, take_prints
from fusionpipe.data.sources import Sources
from fusionpipe.networks.weights import MARK, READY_SIGNS, find_weights
from fusionpipe.specs import DatasetSpec
from training.ready.cells import SETS


def write_signs(workspace):
    marks, files = find_weights("ready").training["marks"], {}
    for name in [*SETS, "bccd"]:
        sources = Sources(dataset := open_dataset(DatasetSpec(name, workspace)))
        files |= {key[:MARK]: sources[row] for row, key in enumerate(dataset.hashes)}
    signs = signs_of(take_prints([files[mark] for mark in marks]))
    np.savez_compressed(READY_SIGNS, marks=np.array(marks, "S"), signs=signs)
