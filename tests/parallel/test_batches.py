import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusionpipe.parallel.batches import Setup, in_batches


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 50))
def test_batches_are_prepared_once_during_the_setup_and_finished_after_it(count, size, ahead):
    prepared, begun, during = [], threading.Event(), []

    def prepare(batch):
        prepared.extend(batch)
        begun.set()
        return batch

    def finish(batch):
        assert during
        return batch

    setup = Setup(lambda: during.append(begun.wait(20) and len(prepared)), ahead)
    assert [item for batch in in_batches(range(count), size, prepare, finish, setup) for item in batch] == [
        *range(count)
    ]
    assert sorted(prepared) == [*range(count)] and 0 < during[0] < ahead + size


def test_a_failed_setup_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(in_batches(range(9), 2, list, None, Setup(lambda: 1 / 0, 4)))
