"""A real scheduler and two worker processes, all on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

import symml
from symml.progress import use_progress_callback

distributed = pytest.importorskip("distributed")
SPECS = ["tree", "tune(tree, max_depth=[1, 3], cv=2)", "forest(n_estimators=5)"]
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """A running cluster, with its `address`, `scheduler`, `workers` and `start_worker`."""
    scheduler_file = tmp_path / "scheduler.json"
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    with ExitStack() as stack:

        def start_process(*args, prelude=""):
            program = f"{prelude}\nfrom dask.__main__ import main\nmain()"
            command = [sys.executable, "-c", program, *args, *LOOPBACK_OPTIONS]
            process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.callback(process.wait, 30)
            stack.callback(process.kill)
            return process

        scheduler_options = "--scheduler-file", str(scheduler_file)
        scheduler = start_process(
            "scheduler", "--port", "0", *scheduler_options, "--idle-timeout", "120s"
        )
        options = "--no-nanny", "--nthreads", "1", "--death-timeout", "60"
        start_worker = partial(start_process, "worker", *scheduler_options, *options)
        workers = [start_worker() for _ in range(2)]
        deadline = time.monotonic() + 60
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.1)
        address = json.loads(scheduler_file.read_text())["address"]
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, 60)
        yield SimpleNamespace(
            address=address, scheduler=scheduler, workers=workers, start_worker=start_worker
        )


def summarize_results(comparison):
    assert not comparison.failures
    return [
        (result.name, result.scores.tolist(), result.size, result.measures)
        for result in comparison.results
    ]


def count_executed_tasks(address):
    with distributed.Client(address, timeout=60) as client:
        return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_on_cluster_matches_local_results_when_worker_stops(cluster, penguins):
    address, workers = cluster.address, cluster.workers
    local_results = summarize_results(symml.compare(SPECS, *penguins, 4))
    with symml.on_cluster(address):
        assert summarize_results(symml.compare(SPECS, *penguins, 4)) == local_results
    assert min(count_executed_tasks(address)) > 0

    for spec in ("tune(tree, cv=2)", "bagging(tree, n_estimators=4)", "forest(n_estimators=8)"):
        initial_task_count = sum(count_executed_tasks(address))
        local_model = symml.from_spec(spec).fit(*penguins)
        with symml.on_cluster(address):
            cluster_model = symml.from_spec(spec).fit(*penguins)
        assert (
            cluster_model.predict_proba(penguins[0]) == local_model.predict_proba(penguins[0])
        ).all()
        assert sum(count_executed_tasks(address)) > initial_task_count, spec

    def kill_first_worker(label, completed, total):
        if total > completed >= 9:
            workers[0].kill()

    with symml.on_cluster(address), use_progress_callback(kill_first_worker):
        assert summarize_results(symml.compare(SPECS, *penguins, 4)) == local_results
    assert workers[0].poll() is not None and len(count_executed_tasks(address)) == 1


def test_on_cluster_rejects_empty_address():
    with pytest.raises(symml.SymmlError, match="empty"), symml.on_cluster(""):
        pass


@pytest.mark.parametrize(
    ("killed_role", "message"),
    [("workers", "no workers after 3 s"), ("scheduler", "lost the conn")],
)
def test_on_cluster_fails_when_processes_die_midway(cluster, penguins, killed_role, message):
    def kill_processes(label, completed, total):
        if total > completed >= 1:
            for process in cluster.workers if killed_role == "workers" else [cluster.scheduler]:
                process.kill()

    with (
        pytest.raises(symml.SymmlError, match=message),
        symml.on_cluster(cluster.address, timeout=3),
        use_progress_callback(kill_processes),
    ):
        symml.compare(SPECS, *penguins, 10)


def test_on_cluster_rejects_worker_without_symml(cluster):
    cluster.start_worker(prelude="import sys; sys.modules['symml'] = None")
    with distributed.Client(cluster.address, timeout=60) as client:
        client.wait_for_workers(3, 60)
    with (
        pytest.raises(symml.SymmlError, match="not installed for the worker"),
        symml.on_cluster(cluster.address),
    ):
        pass
