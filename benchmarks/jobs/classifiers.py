"""Rule lists, trees, ensembles and numeric learners: learning, then predicting."""

from functools import partial
from typing import Any

import symml
from jobs import Job, generate_table, omit_processes

TEXT_MODELS = ("rules", "tree", "tree_rules")
LARGE_SIZES, MEDIUM_SIZES, SMALL_SIZES = (
    (200, 5_000, 50_000),
    (200, 1_000, 10_000),
    (100, 200, 2_000),
)
SHAPES = {
    "": {},
    " of 1,100 columns": {"numbers": 1000, "words": 100},
    " with 10,000 categories": {"levels": 10_000},
    " of 100 classes": {"classes": 100},
    " with long symbols": {"width": 500, "levels": 50},
}
DEFAULT_SHAPE, WIDE_SHAPE, HIGH_CARDINALITY_SHAPE, MULTICLASS_SHAPE, LONG_SYMBOL_SHAPE = SHAPES


def write_table(shape: str, row_count: int) -> None:
    generate_table(row_count, **SHAPES[shape]).write_csv("rows.csv")


def learn_model(spec: str, target: str, path: str) -> None:
    symml.from_spec(spec).fit(*symml.read_data("rows.csv", target=target)).save(path)


def get_target_and_model_path(spec: str) -> tuple[str, str]:
    """Return the target column of a learner and the path of its saved model."""
    return "x0" if spec == "linear" else "y", "model.kb" if spec in TEXT_MODELS else "model.npz"


def build_learn_job(spec: str, sizes: tuple[int, int, int], shape: str = DEFAULT_SHAPE) -> Job:
    target, path = get_target_and_model_path(spec)
    command = f"learn rows.csv --target {target} --with '{spec}' -o {path}"
    run_python = partial(learn_model, spec, target, path)
    return Job(f"`{spec}`, rows{shape}", sizes, partial(write_table, shape), run_python, command)


def build_predict_job(spec: str, sizes: tuple[int, int, int], shape: str = DEFAULT_SHAPE) -> Job:
    """Build a job that loads a model fitted at the usual size and predicts at each size."""
    target, path = get_target_and_model_path(spec)

    def write_inputs(row_count: int) -> None:
        write_table(shape, sizes[1])
        learn_model(spec, target, path)
        write_table(shape, row_count)

    def run_python() -> Any:
        return symml.load(path).decide(symml.read_data("rows.csv", target=target)[0])

    command = f"predict {path} rows.csv -o predictions.csv"
    return Job(f"predicting by `{spec}`, rows{shape}", sizes, write_inputs, run_python, command)


JOBS = [
    build_learn_job("rules", MEDIUM_SIZES)._replace(repl_input="learn rows.csv\nsave --force m.kb"),
    build_learn_job("tree", LARGE_SIZES),
    build_learn_job("stacking", SMALL_SIZES),
    *omit_processes(
        build_learn_job("rules", SMALL_SIZES, WIDE_SHAPE),
        build_learn_job("rules", MEDIUM_SIZES, HIGH_CARDINALITY_SHAPE),
        build_learn_job("rules", MEDIUM_SIZES, MULTICLASS_SHAPE),
        build_learn_job("tree_rules", MEDIUM_SIZES, LONG_SYMBOL_SHAPE),
        build_learn_job("forest", SMALL_SIZES, MULTICLASS_SHAPE),
        build_learn_job("boosting", LARGE_SIZES),
        build_learn_job("bagging", MEDIUM_SIZES),
        build_learn_job("svm", MEDIUM_SIZES),
        build_learn_job("neural", MEDIUM_SIZES),
        build_learn_job("linear", LARGE_SIZES),
        build_predict_job("tree", LARGE_SIZES),
        build_predict_job("knn", LARGE_SIZES),
        build_predict_job("svm", SMALL_SIZES, MULTICLASS_SHAPE),
    ),
    build_predict_job("voting", MEDIUM_SIZES),
]
