"""How kernels are compiled and spread over cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, cast

import cv2
import numba

# Every fast-math licence except "no NaN" and "no infinity": kernels use both to mean "nothing here".
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile to cached machine code that releases the GIL. Plain threads, unlike numba's own, survive a fork."""
    return _compile(function, _nrt=True, forceinline=False)


def inner[F: Callable[..., Any]](function: F) -> F:
    """A kernel for the inside of hot loops. It may not allocate, and so need not count references to its arrays."""
    return _compile(function, _nrt=False, forceinline=True)


def leaf[F: Callable[..., Any]](function: F) -> F:
    """As `inner`, but compiled once for all its callers."""
    return _compile(function, _nrt=False, forceinline=False)


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy", **options)(function))


def thread_count() -> int:
    """Threads that one job may use: whatever the process gave OpenCV, so that one setting governs both."""
    return max(1, cv2.getNumThreads())


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="partpose")


def parallel[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`[work(item) for item in items]` on all threads. The caller's works too, since waking another takes a while."""
    items, threads = list(items), thread_count()
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    outcomes = [Future[R]() for _ in items]
    waiting = iter(list(zip(items, outcomes, strict=True)))

    def serve() -> None:
        for item, outcome in waiting:
            try:
                outcome.set_result(work(item))
            except Exception as error:
                outcome.set_exception(error)

    for _ in range(min(threads, len(items)) - 1):
        _pool(threads - 1).submit(serve)
    serve()
    return [outcome.result() for outcome in outcomes]


def together[T, R](first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Both results, worked out side by side. If both fail, the first's error is raised."""
    jobs: list[Callable[[], Any]] = [first, second]
    one, other = parallel(lambda job: job(), jobs)
    return one, other
