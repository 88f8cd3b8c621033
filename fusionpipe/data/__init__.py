"""Datasets, decoding, enhancement, the cell view and finding copies."""
