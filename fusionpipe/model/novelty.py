"""Tell how far a label is to be doubted, from 0 to 1."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from fusionpipe.learn.fusion import SerialFusion
from fusionpipe.learn.kernel import squared_distances

DOUBTED = 0.5  # a doubt above this is always flagged
REFERENCE_ROWS = 2000
FAMILIAR_SHARE = 0.99  # of unseen images from the training source, about this share passes unflagged
FELLOWS = 20  # cells that show how sure a model usually is in their laboratory
UNUSUAL, LEAST_DOUBT = 1.7, 0.12  # times their upper quartile of doubt; a label that is surer is never flagged
Blocks = Sequence[np.ndarray]


class NearestRow:
    """Doubts an image that is further from a sample of training rows than nearly all those are from other groups."""

    flag = "unlike the training images"

    def __init__(self, fusion: SerialFusion, blocks: Blocks, rows: np.ndarray, groups: np.ndarray, seed: int) -> None:
        sample = np.random.default_rng(seed).permutation(rows)[:REFERENCE_ROWS]
        self.reference = _weighed(fusion).join(blocks, sample)
        distances = squared_distances(self.reference, self.reference)
        distances = np.where(groups[sample, None] == groups[sample], np.inf, distances).min(1)
        self.limit = float(np.quantile(distances, FAMILIAR_SHARE, method="higher"))

    def doubt(self, fusion: SerialFusion, blocks: Blocks, chosen: np.ndarray, chance: np.ndarray) -> np.ndarray:
        nearest = squared_distances(_weighed(fusion).join(blocks), self.reference).min(1)
        distance = np.maximum(nearest.astype(float), 1e-30)
        return distance / (distance + self.limit)

    def most_doubt(self, doubts: Sequence[float]) -> float:
        return DOUBTED

    def empty(self, blocks: Blocks) -> np.ndarray:
        return np.zeros(len(blocks[0]), bool)

    def taught(self, fusion: SerialFusion, blocks: Blocks, rows: np.ndarray) -> Self:
        """Return a copy to which these rows are familiar too."""
        other = copy(self)
        other.reference = np.vstack([self.reference, _weighed(fusion).join(blocks, rows[:REFERENCE_ROWS])])
        return other

    def known(self, fusion: SerialFusion) -> np.ndarray:
        """Return the sampled training rows, as `fusion` joins them."""
        return self.reference if fusion.weigh else self.reference / fusion.weights().astype(self.reference.dtype)


@dataclass(frozen=True)
class Head:
    """A network's own head, whose last two outputs are a cell of another kind, and no white cell."""

    weight: np.ndarray
    bias: np.ndarray
    least: float  # the chance of a label at which its doubt is a half

    flag = "unsure, or a kind that the model was not taught"

    def doubt(self, fusion: SerialFusion, blocks: Blocks, chosen: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """`chance` is that of each row's `chosen` class. Classes that were added later may well be of another kind."""
        neither = self._outputs(blocks)[:, -2:].sum(1) * (chosen < len(self.bias) - 2)
        return np.interp(chance * (1 - neither), (0, self.least, 1), (1, DOUBTED, 0))

    def most_doubt(self, doubts: Sequence[float]) -> float:
        """Return the doubt above which a cell of this set is flagged.

        No one limit serves: an untaught kind in a familiar stain is doubted less than a normal cell in a strange one.
        """
        if len(doubts) < FELLOWS:
            return DOUBTED
        return float(np.clip(UNUSUAL * np.quantile(doubts, 0.75), LEAST_DOUBT, DOUBTED))

    def empty(self, blocks: Blocks) -> np.ndarray:
        return self._outputs(blocks)[:, -1] > 0.5

    def taught(self, fusion: SerialFusion, blocks: Blocks, rows: np.ndarray) -> Self:
        return self

    def known(self, fusion: SerialFusion) -> np.ndarray:
        return self.weight[:0]

    def _outputs(self, blocks: Blocks) -> np.ndarray:
        return softmax(blocks[0] @ self.weight.T + self.bias, axis=1)


def _weighed(fusion: SerialFusion) -> SerialFusion:
    return SerialFusion.of(fusion.reductions_, True)
