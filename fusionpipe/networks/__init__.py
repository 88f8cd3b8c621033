"""Architectures, weights, inference and training."""
