"""The verifiers of the Python and PMML exports, whose consumers take a dict for each row."""

from functools import partial

from symml.models.block_model import BlockModel
from symml.review.exports.pmml_fields import choose_output_names
from symml.review.verification import runners
from symml.review.verification.plan import (
    Consumer,
    VerificationJob,
    VerificationPlan,
    load_examples,
    plan_row_verification,
)
from symml.review.verification.raw_rows import RawRows, RowModel


def plan_python_verification(job: VerificationJob) -> VerificationPlan:
    """Return the plan that runs the exported module in this process."""

    def build_consumers(model: RowModel, sources: list[RawRows]) -> list[Consumer]:
        rows = [row for source in sources for row in source.build_python_rows()]
        return [Consumer("Python", partial(runners.run_in_python, job.text, rows))]

    return plan_row_verification(job, load_examples(job), build_consumers)


def plan_pmml_verification(job: VerificationJob) -> VerificationPlan:
    """Return the plan that runs the exported document in pypmml."""

    def build_consumers(model: RowModel, sources: list[RawRows]) -> list[Consumer]:
        assert isinstance(model, BlockModel)
        rows = [row for source in sources for row in source.build_pmml_rows()]
        outputs = choose_output_names(model, job.probabilities)
        run = partial(runners.run_in_pypmml, job.text, rows, outputs)
        return [Consumer("pypmml", run, _find_pypmml_obstacle)]

    return plan_row_verification(job, load_examples(job), build_consumers)


def _find_pypmml_obstacle() -> str:
    return runners.find_missing_package("pypmml") or runners.find_missing_program("java")
