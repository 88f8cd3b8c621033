"""Share the cores between fits. A fit alone leaves cores idle outside its matrix products, so several run at once."""

import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from threading import Event
from typing import Any, TypeVar

from joblib import cpu_count
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Done = TypeVar("Done")


@cache
def _blas() -> ThreadpoolController:
    """Found once: the search is slow, and can deadlock with an import in another thread."""
    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    """Return how many cores are this caller's to use. A limit on BLAS's threads, by a user or a cluster, holds."""
    return min(cpu_count(), max((library["num_threads"] for library in _blas().info()), default=cpu_count()))


def one_thread() -> AbstractContextManager[Any]:
    return _blas().limit(limits=1)


def side_by_side(
    function: Callable[[Item], Done], items: Sequence[Item], threads: int, ended: Event | None = None
) -> Generator[Done, None, None]:
    """Map in that many threads, each with one for BLAS. After an error or Ctrl-C, `ended` tells the rest to stop."""
    quiet = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)  # threads undo each other's filters
    with quiet, one_thread(), ThreadPoolExecutor(threads) as pool:
        try:
            yield from pool.map(function, items)
        except BaseException:
            if ended:
                ended.set()
            raise
