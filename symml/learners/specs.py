"""Construction of estimators from SPECs, which are terms such as `tree(max_depth=3)`."""

import re
from typing import Any

from symml.errors import LanguageError, ModelError, suggest_name
from symml.learners.base.estimator import Estimator
from symml.learners.registry import SPECS
from symml.logic.parser import parse_term
from symml.logic.terms import CONS, NIL, Struct, Term, Var, split_list

KEYWORD_VALUES = {"true": True, "false": False, "none": None}
ESTIMATOR_PARAMETERS = ("estimator", "estimators", "final_estimator", "steps")
ESTIMATOR_LIST_PARAMETERS = ("estimators", "steps")
UNQUOTED_PATH = re.compile(r"""(?<=[=(,\[]) *([^\s=(),\[\]'"]+\.[A-Za-z]\w+) *(?=[,)\]])""")


def from_spec(spec: str, regression: bool = False) -> Any:
    """Build an unfitted estimator from a SPEC, as the `--with` option does.

    Parameters
    ----------
    spec : str
        The name of an estimator, with optional arguments. Positional arguments set its first
        parameter, and `[key=value, ...]` is a dict.
    regression : bool, default=False
        Whether to build the regressor for each name that has one, such as `KNNRegressor` for `knn`.

    Returns
    -------
    Estimator
        The unfitted estimator.

    Raises
    ------
    LanguageError
        If `spec` is not a valid term.
    ModelError
        If it names an unknown estimator or parameter, or repeats a parameter.

    Examples
    --------
    >>> from_spec("tree(max_depth=3, class_weight=[yes=5])")
    DecisionTree(max_depth=3, class_weight={'yes': 5})
    """
    return _build_estimator(_parse_spec(spec), regression)


def find_path_candidates(spec: str) -> list[str]:
    """Return the symbols in `spec` that may be file paths, as in `rules(pinned="a.kb")`."""
    terms = [_parse_spec(spec)]
    for term in terms:  # breadth-first: the loop appends to `terms`
        if isinstance(term, Struct):
            terms += term.args
    return [term for term in terms if isinstance(term, str) and term not in SPECS]


def _parse_spec(spec: str) -> Term:
    try:
        return parse_term(spec)
    except LanguageError as error:
        if not (match := UNQUOTED_PATH.search(spec)):
            raise
        cause = f"{match[1]} is not a plain word"
        raise LanguageError(cause, error.span, f'quote it, as in "{match[1]}"') from None


def _build_estimator(term: Term, regression: bool) -> Estimator:
    name, args = (term.name, term.args) if isinstance(term, Struct) else (_get_term_text(term), ())
    if name not in SPECS:
        hint = suggest_name(name, SPECS) or f"choose from {', '.join(SPECS)}"
        raise ModelError(f"there is no learner {name}", fix=hint)
    estimator_class = SPECS[name].load_class(regression)
    first_parameter = next(iter(estimator_class.get_default_parameters()), "")
    if SPECS[name].has_expression_arguments:
        return estimator_class.from_parameters(**{first_parameter: [str(arg) for arg in args]})
    keyword_terms = dict(pair for arg in args if (pair := _parse_keyword_argument(arg)))
    positional_terms = [arg for arg in args if not _parse_keyword_argument(arg)]
    if len(keyword_terms) + len(positional_terms) < len(args):
        raise ModelError(f"{name} is given the same parameter twice", fix="remove one of the two")
    parameters = {
        key: _parse_parameter_value(key, value, regression) for key, value in keyword_terms.items()
    }
    if positional_terms:
        values = [
            _parse_parameter_value(first_parameter, arg, regression) for arg in positional_terms
        ]
        expects_list = len(values) > 1 or first_parameter in ESTIMATOR_LIST_PARAMETERS
        if expects_list and not isinstance(values[0], list):
            parameters[first_parameter] = values
        else:
            parameters[first_parameter] = values[0]
    return estimator_class.from_parameters(**parameters)


def _parse_parameter_value(key: str, term: Term, regression: bool) -> object:
    """Convert `term` to a value for parameter `key`. A list of `a=1` pairs becomes a dict."""
    if term == NIL or (isinstance(term, Struct) and term.name == CONS):
        items = split_list(term)[0]
        pairs = [pair for item in items if (pair := _parse_keyword_argument(item))]
        if 0 < len(pairs) < len(items):
            raise ModelError(f"only some items of {key} have a value", fix="write [a=1, b=5]")
        if pairs:
            return {name: _parse_parameter_value(name, value, regression) for name, value in pairs}
        return [_parse_parameter_value(key, item, regression) for item in items]
    if key in ESTIMATOR_PARAMETERS or isinstance(term, Struct):
        return _build_estimator(term, regression)
    if isinstance(term, int | float):
        return term
    text = _get_term_text(term)
    return KEYWORD_VALUES.get(text.lower(), text)


def _parse_keyword_argument(term: Term) -> tuple[str, Term] | None:
    if isinstance(term, Struct) and term.name == "=" and len(term.args) == 2:
        return _get_term_text(term.args[0]), term.args[1]
    return None


def _get_term_text(term: Term) -> str:
    """Return the text of `term`. A SPEC has no variables, so a capitalised name is a symbol."""
    return term.name if isinstance(term, Var) else str(term)
