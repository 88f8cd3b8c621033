from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fusionpipe
from benchmarks import plain

WIDTHS = {"glcm": 24, "lbp": 203, "dwt": 12, "fch": 16}


@pytest.mark.parametrize("name", WIDTHS)
@given(st.integers(8, 40), st.integers(8, 40), st.integers(0, 255), st.sampled_from([1, 3, 256]))
def test_blocks_equal_the_reference_libraries_on_noisy_and_flat_images(name, height, width, level, spread):
    image = (level + np.random.default_rng(level).integers(0, spread, (height, width, 3))).astype(np.uint8)
    module = import_module(f"fusionpipe.extractors.{name}")
    values = getattr(module, name)(image)
    assert len(values) == len(set(module.COLUMNS)) == WIDTHS[name]
    assert np.isfinite(values).all()
    np.testing.assert_allclose(values, getattr(plain, name)(image), rtol=1e-5, atol=1e-6)


def test_the_steps_drop_into_a_grid_search(pristine):
    paths = sorted(pristine.glob("train/*/*.jpg"))
    steps = (
        fusionpipe.BlockExtractor("morphology"),
        fusionpipe.ACOSelector(),
        fusionpipe.SerialFusion(),
        fusionpipe.KernelSVC(),
    )
    search = GridSearchCV(make_pipeline(*steps), {"acoselector__k": [10, 30]}, cv=2)
    assert search.fit(paths, [path.parent.name for path in paths]).best_score_ > 0.8
