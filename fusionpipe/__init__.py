"""Classify white blood cells in microscope images."""
