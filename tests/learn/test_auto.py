import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.estimator_checks import parametrize_with_checks

from fusionpipe.learn.classifiers import ridge
from fusionpipe.learn.classifiers.auto import AutoClassifier
from fusionpipe.learn.classifiers.stacking import StackedClassifier


def blobs(y, width, gap, seed=0):
    centres = np.random.default_rng(99).normal(size=(y.max() + 1, width))
    return (gap * centres[y] + np.random.default_rng(seed).normal(size=(len(y), width))).astype(np.float32)


@parametrize_with_checks([AutoClassifier(), StackedClassifier()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_ridge_matches_exact_kernel_ridge(monkeypatch):
    monkeypatch.setattr(ridge, "CHUNK", 16)
    y = np.arange(90) % 3
    X, targets, weights = blobs(y, 20, 0.5), np.eye(3, dtype=np.float32)[y], np.float32([1, 2, 0.5])[y]
    coefficients, held, penalty = ridge.fit_ridge(X, targets, weights, X, np.split(np.arange(90), 3), 0.3)
    exact = KernelRidge(alpha=penalty, kernel="rbf", gamma=0.3 / 20)
    assert ridge.gaussian(X, X, 0.3) @ coefficients == pytest.approx(
        exact.fit(X, targets, weights).predict(X), abs=0.01
    )
    assert held[:30] == pytest.approx(exact.fit(X[30:], targets[30:], weights[30:]).predict(X[:30]), abs=0.01)


def test_a_wide_block_of_noise_does_not_drown_a_narrow_one():
    y = np.arange(300) % 3
    train, test = (np.hstack([blobs(y, 2000, 0, seed), blobs(y, 5, 2, seed + 2)]) for seed in (0, 1))
    assert AutoClassifier((2000, 5)).fit(train, y).score(test, y) > 0.95
    assert AutoClassifier().fit(train, y).score(test, y) < 0.8


def test_groups_expose_a_block_that_only_recognises_copies():
    groups = np.arange(400) // 5
    y = groups % 2
    X = np.hstack([blobs(groups, 100, 5), blobs(y, 5, 0.7)])
    grouped, leaky = (AutoClassifier((100, 5)).fit(X, y, given).block_weights_ for given in (groups, None))
    assert grouped[1] > 2 * leaky[1]
    assert leaky[0] > leaky[1]


def test_a_rare_class_is_not_given_up():
    y, even = (np.arange(600) < 30).astype(int), np.arange(600) % 2
    predicted = AutoClassifier().fit(blobs(y, 4, 1), y).predict(blobs(even, 4, 1, 1))
    assert predicted[even == 1].mean() > 0.7


def test_a_hundred_classes():
    y = np.arange(500) % 100
    assert AutoClassifier().fit(blobs(y, 40, 1.5), y).score(blobs(y, 40, 1.5, 1), y) > 0.95


@pytest.mark.parametrize(("widths", "names", "message"), [((2, 2), None, "add up"), ((2, 3), ("a",), "one entry")])
def test_blocks_must_describe_the_columns(widths, names, message):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(widths, names).fit(np.eye(5), [0, 1, 0, 1, 0])


@pytest.mark.filterwarnings("error", "ignore:The number of unique classes")
@given(st.lists(st.integers(1, 6), min_size=2, max_size=5), st.integers(1, 8), st.booleans())
def test_tiny_classes_and_few_groups_give_probabilities(counts, group_size, flat):
    y = np.repeat(np.arange(len(counts)), counts)
    X = blobs(y, 152, 1) * (not flat)
    model = AutoClassifier((151, 1), ("morphology", "other"))
    probabilities = model.fit(X, y, np.arange(len(y)) // group_size).predict_proba(X)
    assert probabilities.shape == (len(y), len(counts))
    assert probabilities.sum(1) == pytest.approx(1)


def test_the_folds_use_the_model_of_the_first_landmarks(monkeypatch):
    y = np.arange(90) % 3
    X, targets, weights = blobs(y, 20, 0.5), np.eye(3, dtype=np.float32)[y], np.float32([1, 2, 0.5])[y]
    monkeypatch.setattr(ridge, "FIRST", 25)
    held = [ridge.fit_ridge(X, targets, weights, X[:n], np.split(np.arange(90), 3), 0.3)[1] for n in (25, 60)]
    assert held[0] == pytest.approx(held[1], abs=1e-3)


def test_fusions_share_a_blocks_model_only_where_it_is_the_same():
    y, ridges = np.arange(120) % 3, {}
    X = np.hstack([blobs(y, 8, 0.5), blobs(y, 5, 0.5, 1)])
    AutoClassifier().fit(X[:, :8], y, ridges=ridges)
    shared = AutoClassifier((8, 5)).fit(X, y, ridges=ridges)
    assert len(ridges) == 2
    assert np.array_equal(shared.predict_proba(X), AutoClassifier((8, 5)).fit(X, y).predict_proba(X))
    AutoClassifier().fit(X[:, :8], y, groups=np.arange(120) // 6, ridges=ridges)
    assert len(ridges) == 3


def test_the_svm_learns_from_a_sample_of_a_large_set_with_every_class(monkeypatch):
    monkeypatch.setattr("fusionpipe.learn.classifiers.auto.SVM_ROWS", 60)
    y = np.repeat([0, 1, 2], [300, 298, 2])
    X = np.random.default_rng(0).normal(size=(600, 20)) + 3 * np.eye(3, 20)[y]
    model = AutoClassifier().fit(X, y)
    assert len(model.svm_.support_) <= 63
    assert model.svm_.classes_.tolist() == [0, 1, 2]
    assert model.score(X, y) > 0.95
