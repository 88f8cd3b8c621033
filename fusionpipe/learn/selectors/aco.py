"""Feature selection by ant colony optimisation (Shahzad et al.)."""

import numpy as np

from fusionpipe.learn.folds import inner_folds
from fusionpipe.learn.scaling import moments, standardise
from fusionpipe.learn.selectors.relevance import relevance
from fusionpipe.learn.selectors.subsets import Subset

MAX_ROWS = 20_000  # a larger training set is sampled: the search gains nothing from more
FEW_ROWS = 400
DEPTH = 200  # the most columns that desirability allows for; with few rows, a tenth of the rows, or SHALLOW
SHALLOW = 25


class ACOSelector(Subset):
    """Keep the `k` columns of the best path that the ants find.

    An ant starts at a random column and moves from i to j with probability proportional to
    pheromone[i, j]^alpha x desirability[j]^beta. Desirability is how much better j would part the classes, given the
    columns that the ant already has. It then swaps columns while that parts them further. After each iteration
    pheromone evaporates, and the fittest subset so far lays more on the edges among its columns. `curve_` holds the
    best fitness after each iteration.

    Args:
        k: the number of columns to keep.
        ants: the paths tried in an iteration.
        iterations, patience: the search ends after `iterations`, or when `patience` of them bring nothing better.
        alpha, beta: the powers of pheromone and of desirability.
        evaporation: the share of pheromone that an iteration removes.
        random_state: seeds the ants and the inner folds.

    Example:
        >>> ACOSelector(k=50).fit(X, y, groups=patients).transform(X)
    """

    def __init__(
        self,
        k: int = 400,
        ants: int = 10,
        iterations: int = 100,
        patience: int = 3,
        alpha: float = 1.0,
        beta: float = 6.0,
        evaporation: float = 0.2,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(k, random_state)
        self.ants = ants
        self.iterations = iterations
        self.patience = patience
        self.alpha = alpha
        self.beta = beta
        self.evaporation = evaporation

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        from fusionpipe.learn.selectors.colony import Pheromone, walk
        from fusionpipe.learn.selectors.fitness import Fitness, FitnessOfFewRows
        from fusionpipe.learn.selectors.separation import describe_classes

        rng = np.random.default_rng(self.random_state)
        if len(X) > MAX_ROWS:
            rows = rng.permutation(len(X))[:MAX_ROWS]
            X, groups = X[rows], None if groups is None else np.asarray(groups)[rows]
            codes = np.unique(codes[rows], return_inverse=True)[1]
        Z = standardise(X, *moments(X)).astype(np.float32, order="C", copy=False)
        if not (folds := inner_folds(codes, groups, 3, self.random_state)):  # too few groups to score a subset
            return np.argsort(-relevance(Z, codes), kind="stable")[: self.k]
        few = len(Z) < min(Z.shape[1], max(FEW_ROWS, self.k))
        fitness = (FitnessOfFewRows if few else Fitness)(Z, codes, [held for _, held in folds])
        classes = describe_classes(Z, codes, few)
        rules = float(self.alpha), float(self.beta), int(min(self.k, DEPTH, max(SHALLOW, len(Z) // 10)))
        base, trails, amounts = 1.0, np.zeros((0, Z.shape[1]), np.float32), np.zeros(0, np.float32)
        best, top, waited, self.curve_ = np.zeros(0, int), -1.0, 0, list[float]()
        while len(self.curve_) < self.iterations and waited < self.patience and top < 1:
            pheromone = Pheromone(max(base, 1e-9), trails, amounts)
            paths = [walk(classes, pheromone, *rules, draws) for draws in rng.random((self.ants, self.k))]
            values, waited = fitness(subsets := np.unique(np.sort(paths), axis=0)), waited + 1
            if values.max() > top:
                best, top, waited = subsets[values.argmax()], float(values.max()), 0
                trails = np.vstack([trails, np.isin(np.arange(Z.shape[1]), best)], dtype=np.float32)
                amounts = np.append(amounts, np.float32(0))
            self.curve_.append(top)
            base *= 1 - self.evaporation
            amounts *= 1 - self.evaporation
            amounts[-1] += self.evaporation * top
        return best
