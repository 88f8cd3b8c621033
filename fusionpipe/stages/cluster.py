"""Spread jobs over a Dask cluster whose workers see the same files."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from fusionpipe.errors import InputError

Result = TypeVar("Result")


def spread(scheduler: str, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    """Yield each job's result as it ends. Dask runs a dead worker's jobs again elsewhere."""
    from joblib import Parallel, delayed, parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise InputError('scheduler= needs Dask. Install it with `pip install ".[cluster]"`.') from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`."
        ) from None
    with client, parallel_config(backend="dask"):
        parallel = Parallel(n_jobs=-1, batch_size=1, return_as="generator_unordered")
        yield from parallel(delayed(function)(*job) for job in jobs)
