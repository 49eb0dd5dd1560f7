"""Run blocks of work on threads or a Dask cluster, in order, with a progress bar."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from gpudiff._core.options import RunOptions
from gpudiff.backends import Backend, Capacity, select_backend
from gpudiff.errors import InputError

Job = TypeVar("Job")
Task = TypeVar("Task")
Part = TypeVar("Part")
Work = Callable[[Any, Backend, Any], Any]
_SHRINKS = 4  # Each quarters the blocks. After four, something else is too large.
_TASKS_AHEAD = 4  # For each worker: enough that none idles behind a slow task.


class Workers(Protocol):
    """Somewhere to run ``work(job, backend, task)``."""

    count: int
    capacity: Capacity

    @property
    def device(self) -> str:
        """The device's name, for the record."""

    def submit(self, work: Work, job: Any, task: Any) -> Callable[[], Any]:
        """Start a task, and return a function that waits for its result."""

    def close(self) -> None:
        """Drop the tasks that have not started."""


class Runtime:
    """Where one analysis runs. Its results do not depend on the number of workers."""

    def __init__(self, threads: "Threads", workers: Workers, progress: bool | None) -> None:
        self.backend = threads.backend
        self.workers = workers
        self._threads = threads
        self._progress = progress

    @property
    def local(self) -> "Runtime":
        """The same, for work whose results must stay on this process's device."""
        return Runtime(self._threads, self._threads, self._progress)

    def within_memory(self, analysis: Callable[[], Part]) -> Part:
        """Run an analysis, and start it again in smaller blocks if a device runs out of memory."""
        for _ in range(_SHRINKS):
            with suppress(MemoryError):
                return analysis()
            self.backend.shrink()
            self.workers.capacity = self.workers.capacity.shrunk()
        return analysis()

    def map(
        self,
        work: Callable[[Job, Backend, Task], Part],
        job: Job,
        tasks: Iterable[Task],
        label: str,
        total: int,
    ) -> Iterator[Part]:
        """Yield each task's result in order, holding only a few at a time."""
        waiting: deque[Callable[[], Part]] = deque()
        with self._bar(label, total) as advance:
            for task in tasks:
                waiting.append(self.workers.submit(work, job, task))
                if len(waiting) > _TASKS_AHEAD * self.workers.count:
                    yield waiting.popleft()()
                    advance()
            while waiting:
                yield waiting.popleft()()
                advance()

    @contextmanager
    def _bar(self, label: str, total: int) -> Iterator[Callable[[], object]]:
        watched = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        if not (watched if self._progress is None else self._progress):
            yield lambda: None
            return
        from tqdm import tqdm

        delay = 0 if self._progress else 1
        with tqdm(desc=label, total=total, delay=delay, leave=False, unit="block") as bar:
            yield bar.update


class Threads:
    """This process's threads, sharing one backend."""

    def __init__(self, backend: Backend, count: int | None) -> None:
        self.backend = backend
        self.capacity = backend.capacity
        self.count = backend.max_threads or count or allowed_cores()
        self._pool = ThreadPoolExecutor(self.count, "gpudiff")

    @property
    def device(self) -> str:
        return self.backend.name

    def submit(self, work: Work, job: Any, task: Any) -> Callable[[], Any]:
        return self._pool.submit(_run, work, job, self.backend, task).result

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """A Dask cluster, whose workers each open the device for themselves."""

    def __init__(self, client: Any, device: str | Backend) -> None:
        self._client, self._requested = client, device
        self._job: Any = None
        self._remote_job: Any = None
        if not client.nthreads():  # An adaptive cluster starts its workers only once it has a task.
            warnings.warn("The Dask cluster has no workers yet. Waiting for one.", stacklevel=2)
        self.device, self.capacity = client.submit(_inspect, device, pure=False).result()
        self.count = sum(client.nthreads().values())

    def submit(self, work: Work, job: Any, task: Any) -> Callable[[], Any]:
        # Only the latest job is held, since each carries a matrix.
        if self._job is not job or self._remote_job.status != "finished":
            self._job, self._remote_job = job, self._client.scatter([job], hash=False)[0]
        run = partial(_run_alone, work, device=self._requested, task=task)
        future = self._client.submit(run, self._remote_job, pure=False)

        def result() -> Any:
            try:
                return future.result()
            except CancelledError:  # The only worker that held the job has died.
                return self.submit(work, job, task)()

        return result

    def close(self) -> None:
        self._job = self._remote_job = None


def allowed_cores() -> int:
    """Count the cores that this process may use, under any affinity mask or container quota."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def open_runtime(options: RunOptions, data: object) -> Iterator[Runtime]:
    """Start the workers. With a cluster, the small steps between passes run on this CPU."""
    if options.client is not None and options.client.status == "closed":
        if not options.may_leave_cluster:
            raise InputError("client is closed. Open a new one, or leave it out to run here.")
        options = options.without_cluster
    device, client = options.device, options.client
    backend = select_backend(options.without_cluster.device, data)
    with ExitStack() as stack:
        threads = stack.enter_context(closing(Threads(backend, options.threads)))
        workers = (
            threads if client is None else stack.enter_context(closing(Cluster(client, device)))
        )
        if backend.max_threads is None:  # Each core already runs its own products.
            stack.enter_context(threadpool_limits(1, "blas"))
        stack.enter_context(backend.activate())
        yield Runtime(threads, workers, options.progress)


def _run(work: Work, job: Any, backend: Backend, task: Any) -> Any:
    with backend.activate():
        return work(job, backend, task)


def _run_alone(work: Work, job: Any, device: str | Backend, task: Any) -> Any:
    return _run(work, job, select_backend(device), task)


def _inspect(device: str | Backend) -> tuple[str, Capacity]:
    backend = select_backend(device)
    return backend.name, backend.capacity
