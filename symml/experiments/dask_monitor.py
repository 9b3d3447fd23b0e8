"""A joblib backend for Dask that fails its jobs when the cluster can no longer run them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from importlib.util import find_spec

from joblib._dask import DaskDistributedBackend
lazy from distributed import Client

from symml.errors import ModelError

POLL_INTERVAL = 1.0  # seconds between checks while jobs are pending


class MonitoredBackend(DaskDistributedBackend):
    """Dask itself waits indefinitely for a worker, and keeps resending a job that none can load."""

    def __init__(self, client: Client, address: str, timeout: float) -> None:
        super().__init__(client=client, wait_for_workers_timeout=timeout)
        self.address, self.timeout = address, timeout
        self.checked_workers: set[str] = set()
        self.submitted_jobs: list[Future[object]] = []
        self.call_ended = threading.Event()

    def check_cluster(self) -> None:
        """Raise ModelError unless the scheduler answers, and has workers that all have symml."""
        try:
            self.client.wait_for_workers(1, self.timeout)
            self._check_installations()
        except TimeoutError:
            cause = f"the scheduler at {self.address} has no workers after {self.timeout:g} s"
            raise ModelError(cause, fix=f"start some with `dask worker {self.address}`") from None
        except ModelError:
            raise
        except Exception as error:  # Dask reports a lost connection through many types
            cause = f"lost the connection to the Dask scheduler at {self.address}: {error}"
            raise ModelError(cause, fix="restart the scheduler, and run this again") from error

    def _check_installations(self) -> None:
        def has_symml() -> bool:  # nested, so that it is sent by value and needs no import
            return find_spec("symml") is not None

        new_workers = sorted(self.client.nthreads().keys() - self.checked_workers)
        if not new_workers:
            return
        results = self.client.run(has_symml, workers=new_workers, on_error="ignore")
        hosts = [
            f"the worker at {worker}"
            for worker, is_installed in results.items()
            if not is_installed
        ]
        if not self.client.run_on_scheduler(has_symml):
            hosts.append(f"the scheduler at {self.address}")
        if hosts:
            fix = "install this version of symml for the scheduler and every worker"
            raise ModelError(f"symml is not installed for {hosts[0]}", fix=fix)
        self.checked_workers.update(results)

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        self.check_cluster()
        return super().effective_n_jobs(n_jobs)

    def start_call(self) -> None:
        super().start_call()
        self.call_ended = threading.Event()
        threading.Thread(target=self._poll_cluster, args=[self.call_ended], daemon=True).start()

    def stop_call(self) -> None:
        self.call_ended.set()
        self.submitted_jobs.clear()
        super().stop_call()

    def submit(
        self, func: Callable[[], object], callback: Callable[[object], None]
    ) -> Future[object]:
        def report_failure(finished_job: Future[object]) -> None:
            if error := finished_job.exception():  # joblib calls back only for results
                callback(error)

        job = super().submit(func, callback)
        job.add_done_callback(report_failure)
        self.submitted_jobs.append(job)
        return job

    def retrieve_result_callback(self, outcome: object) -> object:
        if isinstance(outcome, BaseException):
            raise outcome
        return super().retrieve_result_callback(outcome)

    def _poll_cluster(self, call_ended: threading.Event) -> None:
        while not call_ended.wait(POLL_INTERVAL):
            try:
                self.check_cluster()
            except ModelError as error:
                for job in list(self.submitted_jobs):
                    with suppress(InvalidStateError):  # the job has finished
                        job.set_exception(error)
