import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in the stages. On a busy machine, BLAS's threads make the detector several times slower."""
    with threadpool_limits(1, "blas"):
        yield
