"""Work through images in batches, in order and in bounded memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

import cv2
import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Prepared = TypeVar("Prepared")
MANY = 2000  # images that repay the start of worker processes


def in_batches(
    items: Sequence[Item], size: int, prepare: Callable[[Sequence[Item]], Prepared], finish: Callable[[Prepared], Any]
) -> Iterator[Any]:
    """Yield `finish(prepare(batch))`, with a thread a core.

    Preparing an image is many small calls that hold the GIL, so for many images it runs in worker processes.
    `finish` stays in this process, where the networks are.
    """
    cores, pending = cpu_count(), deque[Future]()
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        workers = None
        if len(items) >= MANY and cores > 1:
            single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
            workers = stack.enter_context(
                ProcessPoolExecutor(cores, initializer=_start, initargs=(os.getpid(),), env=single)
            )
        stack.callback((threads := ThreadPoolExecutor(cores)).shutdown, cancel_futures=True)

        def work(batch: Sequence[Item]) -> Any:
            return finish(workers.submit(prepare, batch).result() if workers else prepare(batch))

        for start in range(0, len(items), size):
            pending.append(threads.submit(work, items[start : start + size]))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _start(parent: int) -> None:
    def end_with_parent() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    cv2.setNumThreads(1)
    threading.Thread(target=end_with_parent, daemon=True).start()
