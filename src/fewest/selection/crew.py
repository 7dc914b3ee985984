"""Running the folds on threads, within one time limit."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

from fewest._checks import whole_number
from fewest._kernels import count_cores, sharing_cores
from fewest.progress import in_parts
from fewest.solvers.base import Settings


def count_threads(n_jobs: Any, settings: Settings, *, worth: bool) -> int:
    wanted = (count_cores() if worth else 1) if n_jobs in (None, -1) else whole_number("n_jobs", n_jobs, 1)
    return 1 if settings.crowded else wanted


class Crew:
    def __init__(self, n_threads: int, settings: Settings) -> None:
        self.n_threads, self.settings = n_threads, replace(settings, verbose=False)
        #: Whether a job used up its share of the time.
        self.cut_short = False

    def run(self, jobs: list[Callable[[Settings], Any]]) -> list[Any]:
        """The jobs' results. An error or Ctrl-C ends them all."""
        n_threads = min(self.n_threads, len(jobs))
        reports, crowded = in_parts(self.settings.progress, len(jobs)), self.settings.crowded or n_threads > 1

        def start(index: int) -> Any:
            now, turns = time.monotonic(), math.ceil((len(jobs) - index) / n_threads)
            deadline = now + (self.settings.deadline - now) / turns
            result = jobs[index](
                replace(self.settings, deadline=deadline, progress=reports[index], crowded=crowded)
            )
            if time.monotonic() >= deadline:
                self.cut_short = True
            return result

        if n_threads == 1:
            return [start(index) for index in range(len(jobs))]
        # Ctrl-C while a busy thread is being started would leave it running, so all wait for the last job.
        queued = threading.Event()
        with (
            sharing_cores(n_threads),
            ThreadPoolExecutor(n_threads, initializer=queued.wait) as pool,
        ):
            try:
                running = [pool.submit(start, index) for index in range(len(jobs))]
                queued.set()
                while wait(running, 0.1, FIRST_EXCEPTION).not_done:
                    for job in running:
                        if job.done():
                            job.result()
            except BaseException:
                self.settings.cancelled.set()
                pool.shutdown(wait=False, cancel_futures=True)
                queued.set()
                raise
            return [job.result() for job in running]
