"""Work through images in batches on every core, in order and in bounded memory."""

import multiprocessing
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

MANY = 2000  # images that repay the start of worker processes
Step = Callable[[Any], Any]


class Setup(NamedTuple):
    """What `finish` needs done first. The calling thread does it, while up to `ahead` items are prepared."""

    run: Callable[[], object]
    ahead: int
    holds_gil: bool = False  # threads that prepared items meanwhile would then only slow it


@dataclass
class Workers:
    threads: Executor
    count: int
    run: Callable[[Step, Any], Any]  # calls a step, in this process or another

    def in_batches(
        self, items: Sequence[Any], size: int, prepare: Step, finish: Step | None = None, setup: Setup | None = None
    ) -> Iterator[Any]:
        """Yield `finish(prepare(batch))`. `prepare` may run in another process; `finish` runs in this one."""
        early: dict[int, Future] = {}
        if setup:
            ahead = 0 if setup.holds_gil and self.run is operator.call else setup.ahead
            for start in range(0, min(len(items), ahead), size):
                early[start] = self.threads.submit(self.run, prepare, items[start : start + size])
            setup.run()
            early = {start: future for start, future in early.items() if not future.cancel()}

        def work(start: int) -> Any:
            prepared = early.pop(start).result() if start in early else self.run(prepare, items[start : start + size])
            return finish(prepared) if finish else prepared

        pending = deque[Future]()
        for start in range(0, len(items), size):
            pending.append(self.threads.submit(work, start))
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def workers_for(images: int) -> Iterator[Workers]:
    """Start a thread a core. An image takes many small calls that hold the GIL, so many images get processes too."""
    import cv2
    from joblib import cpu_count
    from threadpoolctl import threadpool_limits

    from fusionpipe.parallel.processes import processes

    cores = cpu_count()
    run: Callable[[Step, Any], Any] = operator.call
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        if images >= MANY and cores > 1 and not multiprocessing.current_process().daemon:  # those may have no children
            run = stack.enter_context(processes(min(cores, 8 * images // MANY)))
        stack.callback((threads := ThreadPoolExecutor(cores)).shutdown, cancel_futures=True)
        yield Workers(threads, cores, run)


def in_batches(
    items: Sequence[Any], size: int, prepare: Step, finish: Step | None = None, setup: Setup | None = None
) -> Iterator[Any]:
    """Run `Workers.in_batches` on workers of its own."""
    with workers_for(len(items)) as workers:
        yield from workers.in_batches(items, size, prepare, finish, setup)
