"""Choose the cells whose labels would teach a model the most."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from fusionpipe.model.model import Prediction
from fusionpipe.model.novelty import DOUBTED

ASKED = 20
UNSURE = 0.08  # of a set's cells are doubted


def worth_labelling(found: Sequence[Prediction]) -> list[Prediction]:
    """Return none if the model is sure of the set. Else take from each label in turn, across its doubted half.

    The most doubted cells alone are mostly damaged ones, and would teach nothing about the usual cell.
    """
    cells = sorted((each for each in found if each.label), key=lambda each: -(each.doubt or 0))
    if len(cells) < ASKED or sum((each.doubt or 0) > DOUBTED for each in cells) < UNSURE * len(cells):
        return []
    by_label = defaultdict(list)
    for each in cells:
        by_label[each.label].append(each)
    spread = [own[:: max(1, len(own) * len(by_label) // (2 * ASKED))] for own in by_label.values()]
    return [each for each in chain(*zip_longest(*spread)) if each][:ASKED]
