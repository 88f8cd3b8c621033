import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from fusionpipe.experiments import evaluate
from fusionpipe.experiments.protocols import make_splits
from fusionpipe.experiments.protocols.splits import Rows
from fusionpipe.learn.classifiers import ridge
from fusionpipe.learn.threads import cores, side_by_side
from fusionpipe.model.assembly import Experiment, Part

LABELS = np.array(list("abc"))[np.arange(150) % 3]
BLOCKS = {"x": np.random.default_rng(0).normal(size=(150, 20)).astype(np.float32) + (LABELS == "a")[:, None]}
PLAN = make_splits("grouped-cv", Rows(LABELS, np.zeros(150, bool), np.arange(150)))


def run(classifiers, **settings):
    """Return the scores, and the threads that folds ran in."""
    used, evaluator = set(), evaluate.Evaluator(BLOCKS, LABELS, PLAN, **settings)
    experiments = [Experiment((Part("x"),), name) for name in classifiers]
    outcomes = evaluator.run(experiments, lambda _: used.add(threading.get_ident()))
    return np.array([outcome.scores for outcome in outcomes]), used


def test_folds_side_by_side_give_the_same_scores_unless_memory_or_a_classifier_forbids_it(monkeypatch):
    names, here = ["auto", "cubic-svm", "lda", "fine-knn", "mlp", "logistic"], {threading.get_ident()}
    monkeypatch.setattr(evaluate, "cores", lambda: 1)
    alone, used = run(names)
    assert used == here
    monkeypatch.setattr(evaluate, "cores", lambda: 2)
    together, used = run(names)
    assert used > here
    np.testing.assert_allclose(together, alone, atol=1e-3)
    assert run(["lda"], memory=2e-4)[1] == run(["lda", "random-forest(n_estimators=2)"])[1] == here


def test_a_limit_on_blas_limits_the_threads():
    with threadpool_limits(1, "blas"):
        assert cores() == 1


def test_an_error_tells_running_jobs_to_stop():
    ended, started = threading.Event(), time.monotonic()
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda number: 1 / number and ended.wait(30), [0, 1], 2, ended))
    assert ended.is_set() and time.monotonic() - started < 30


@given(st.integers(1, 700))
def test_the_product_in_panels_is_the_plain_one(size):
    rng = np.random.default_rng(size)
    A, upper = rng.normal(size=(3, size)), np.triu(rng.normal(size=(size, size)))
    np.testing.assert_allclose(ridge._times_upper(A.copy(), upper), A @ upper, atol=1e-10)
