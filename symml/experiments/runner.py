"""Parallel execution of trials. One learner's failure does not stop the others."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from symml.errors import SymmlError
from symml.experiments.checkpoint import (
    TrialJournal,
    compute_fingerprint,
    compute_learner_fingerprint,
)
from symml.experiments.results import EvaluationResult
from symml.experiments.split_plan import SplitPlan
from symml.learners.evaluation import Trainable, TrialResult, is_interpretable, run_trial
from symml.measures.registry import Measure
from symml.parallel import count_workers, iter_completed
from symml.progress import log_note, report_progress

MIN_SECONDS_FOR_PROCESSES = 15.0  # remaining work that justifies the start-up cost of processes
MIN_THREAD_UTILIZATION = 0.75


class TrialTask(NamedTuple):
    learner_name: str
    plan_index: int
    split_index: int


def run_plans(
    learners: Mapping[str, Trainable],
    plans: Sequence[SplitPlan],
    measure: Measure,
    needs_probabilities: bool = False,
    n_jobs: int | None = None,
    progress_label: str = "comparing",
) -> list[list[EvaluationResult]]:
    """Return each learner's result for each of `plans`, which must have the same data."""
    runner = _ExperimentRunner(
        learners, plans, needs_probabilities or measure.needs_probabilities, n_jobs, progress_label
    )
    try:
        runner.run_pending_tasks()
    except BaseException:
        runner.journal.flush_trials()
        raise
    finally:
        report_progress(progress_label, 1, 1)
    return [
        [runner.build_result(name, plan_index, measure) for name in learners]
        for plan_index in range(len(plans))
    ]


def _try_trial(
    learner: Trainable, plan: SplitPlan, split_index: int, needs_probabilities: bool
) -> TrialResult | str:
    """Run one trial, and return its result or its error message."""
    train, test = plan.build_split(split_index)
    try:
        return run_trial(learner, train, test, needs_probabilities)
    except Exception as error:
        return format_error(error)


def format_error(error: Exception) -> str:
    if isinstance(error, SymmlError):
        return f"{error.cause} ({error.fix})" if error.fix else error.cause
    return f"{type(error).__name__}: {error}".splitlines()[0]


class _ExperimentRunner:
    def __init__(
        self,
        learners: Mapping[str, Trainable],
        plans: Sequence[SplitPlan],
        needs_probabilities: bool,
        n_jobs: int | None,
        progress_label: str,
    ) -> None:
        self.learners, self.plans, self.needs_probabilities = learners, plans, needs_probabilities
        self.n_jobs, self.progress_label = n_jobs, progress_label
        datasets = [data for data in (plans[0].data, plans[0].test_data) if data is not None]
        self.journal = TrialJournal(
            *((data.X, data.y_true, data.classes, data.groups, data.times) for data in datasets)
        )
        learner_fingerprints = {
            name: compute_learner_fingerprint(learner) for name, learner in learners.items()
        }
        self.journal_keys: dict[TrialTask, str] = {}
        for plan_index, plan in enumerate(plans):
            plan_parameters = (
                plan.seed,
                plan.training_size,
                plan.label_noise,
                plan.cell_noise,
                needs_probabilities,
            )
            for split_index, test_indices in enumerate(plan.test_indices):
                split_key = compute_fingerprint(plan_parameters, split_index, test_indices)
                self.journal_keys |= {
                    TrialTask(name, plan_index, split_index): learner_key + split_key
                    for name, learner_key in learner_fingerprints.items()
                }
        saved_trials = self.journal.read_trials()
        self.completed_trials = {
            task: saved_trials[key]
            for task, key in self.journal_keys.items()
            if key in saved_trials
        }
        self.errors: dict[tuple[str, int], str] = {}
        if self.completed_trials:
            log_note(
                "resuming an interrupted run: "
                f"{len(self.completed_trials)} of {len(self.journal_keys)} fits are done"
            )

    def run_pending_tasks(self) -> None:
        """Run the pending trials, slowest learner first, to balance the workers' load."""
        # The first probe may mostly measure the loading of compiled code, so a second confirms it.
        prefers_processes = self._probe_prefers_processes() and self._probe_prefers_processes()
        prefer = "processes" if prefers_processes else "threads"
        durations = self._get_latest_durations()
        tasks = sorted(
            self._list_pending_tasks(), key=lambda task: -durations.get(task.learner_name, 0)
        )
        try:
            self._run_tasks(tasks, prefer)
        except SymmlError:
            raise
        except Exception:  # a worker crashed; run the learners separately to identify the cause
            for name in self.learners:
                self._run_isolated(name, prefer)

    def _get_latest_durations(self) -> dict[str, float]:
        """Return the duration in seconds of each learner's latest trial."""
        return {task.learner_name: trial.seconds for task, trial in self.completed_trials.items()}

    def _probe_prefers_processes(self) -> bool:
        """Run two trials per learner on threads, and return whether processes would be faster.

        That is the case if much work remains and the GIL kept CPU utilization low.
        """
        pending_tasks = self._list_pending_tasks()
        worker_count = count_workers(self.n_jobs)
        if len(pending_tasks) <= 2 * worker_count:
            return False
        tasks = [
            *[task for task in pending_tasks if task.learner_name == name][-2:]
            for name in self.learners
        ]
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        self._run_tasks(tasks, "threads")
        utilization = (
            (time.process_time() - cpu_start) / (time.perf_counter() - wall_start) / worker_count
        )
        durations = self._get_latest_durations()
        remaining_seconds = sum(
            durations.get(task.learner_name, 0) for task in self._list_pending_tasks()
        )
        return (
            remaining_seconds > MIN_SECONDS_FOR_PROCESSES and utilization < MIN_THREAD_UTILIZATION
        )

    def _run_isolated(self, name: str, prefer: str) -> None:
        try:
            self._run_tasks(
                [task for task in self._list_pending_tasks() if task.learner_name == name], prefer
            )
        except Exception as error:
            self.errors |= {
                (name, plan_index): format_error(error) for plan_index in range(len(self.plans))
            }

    def _list_pending_tasks(self) -> list[TrialTask]:
        return [
            task
            for task in self.journal_keys
            if task not in self.completed_trials and task[:2] not in self.errors
        ]

    def _run_tasks(self, tasks: list[TrialTask], prefer: str) -> None:
        jobs = [
            partial(
                _try_trial,
                self.learners[name],
                self.plans[plan_index],
                split_index,
                self.needs_probabilities,
            )
            for name, plan_index, split_index in tasks
        ]
        report_progress(self.progress_label, len(self.completed_trials), len(self.journal_keys))
        for task_index, outcome in iter_completed(jobs, self.n_jobs, prefer):
            task = tasks[task_index]
            if isinstance(outcome, str):
                self.errors.setdefault(task[:2], outcome)
            else:
                self.completed_trials[task] = outcome
                self.journal.add_trial(self.journal_keys[task], outcome)
            report_progress(self.progress_label, len(self.completed_trials), len(self.journal_keys))

    def build_result(self, name: str, plan_index: int, measure: Measure) -> EvaluationResult:
        plan = self.plans[plan_index]
        error = self.errors.get((name, plan_index), "")
        trials = []
        if not error:
            trials = [
                self.completed_trials[TrialTask(name, plan_index, split_index)]
                for split_index in range(len(plan.test_indices))
            ]
        result = EvaluationResult(
            name, plan, measure, trials, is_interpretable(self.learners[name]), error
        )
        if error or not math.isnan(result.score):
            return result
        is_missing_probabilities = (
            measure.needs_probabilities and result.pooled_predictions.probabilities is None
        )
        cause = (
            "it gives no probabilities"
            if is_missing_probabilities
            else "the test sets lack a class"
        )
        return EvaluationResult(
            name, plan, measure, [], error=f"{measure.name} is undefined, as {cause}"
        )
