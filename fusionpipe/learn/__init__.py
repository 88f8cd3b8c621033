"""Selectors, classifiers, folds, evaluation and saved models."""
