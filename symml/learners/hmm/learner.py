"""The hidden Markov model estimator: supervised, unsupervised (Baum-Welch) or semi-supervised."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from symml.data.dataset import Dataset, Labels
from symml.data.sequences.dataset import Sequences
from symml.data.sequences.numeric import (
    AUTO,
    CATEGORICAL,
    EMISSION_TYPES,
    GAUSSIAN,
    NumericSequences,
    as_training_sequences,
)
from symml.data.sequences.reader import read_sequences
from symml.errors import DataError, ModelError
from symml.files import PathLike
from symml.learners.base.probabilistic import ProbabilisticEstimator
from symml.learners.hmm.gaussian import GaussianParameters, GaussianTrainer
from symml.learners.hmm.supervised_counts import (
    count_tagged_events,
    estimate_unknown_word_counts,
    find_missing_codes,
)
from symml.models.hmm.chain import NEXT, START, STATE, BaseHiddenMarkovModel
from symml.models.hmm.gaussian import GaussianHiddenMarkovModel
from symml.models.hmm.model import HiddenMarkovModel
from symml.models.hmm.trellis import HmmParameters, Trellis
from symml.models.hmm.unknown_words import find_symbol_index
from symml.models.probability_tables import compute_table_shape, normalize_counts
from symml.models.protocol import HasModel
from symml.models.random_variables import Variable, format_state
from symml.progress import track_progress

MAX_STATES = 2000
DEFAULT_STATES = 2
TAGGED_ALPHA = 0.1
UNTAGGED_ALPHA = 1e-10
DEFAULT_MAX_ITER = 100
SEMI_SUPERVISED_MAX_ITER = 3  # with more, the states drift away from their tags (Merialdo 1994)

type TagConstraints = tuple[np.ndarray, np.ndarray]
"""For each code in a trellis, its symbol's code and the mask of its allowed states."""


@dataclass(eq=False, repr=False)
class HMM(ProbabilisticEstimator):
    """Learn a hidden Markov model that emits symbols or normally distributed numbers.

    Tagged sequences are counted, and untagged sequences are fitted by Baum-Welch. A fitted
    estimator has the query methods of `HiddenMarkovModel`.

    Parameters
    ----------
    n_states : int, default=None
        Number of hidden states, at most 2,000. If None, it is taken from the tags or `init`, or
        else is 2.
    max_iter : int, default=None
        Maximum number of Baum-Welch iterations. If None, 100, or 3 for partly tagged data.
    tol : float, default=1e-2
        Baum-Welch stops when the log likelihood improves by less than this. 0 disables the test.
    n_init : int, default=1
        Number of random initializations. The result with the highest likelihood is used.
    alpha : float, default=None
        Pseudocount. If None, 0.1 with tags and 1e-10 without. With tags it applies only to start
        and transition counts.
    init : HiddenMarkovModel, default=None
        Initial model for untagged data. Its zero probabilities stay zero.
    random_state : int or None, default=0
        Seed for the initializations.
    emissions : {"auto", "categorical", "gaussian"}, default="auto"
        Whether the items are symbols or measurements. "auto" follows `init`, or else the data.

    Attributes
    ----------
    model_ : HiddenMarkovModel
        The fitted model.
    history_ : list of float
        Log likelihood before each Baum-Welch iteration. It is empty for fully tagged data.
    n_iter_ : int
        Number of Baum-Welch iterations.

    Examples
    --------
    >>> model = HMM().fit([["the", "dog", "barks"]], [["det", "noun", "verb"]])
    >>> model.decode(["the", "dog"])
    ['det', 'noun']
    """

    model_: BaseHiddenMarkovModel = field(init=False)

    n_states: int | None = None
    max_iter: int | None = None
    tol: float = 1e-2
    n_init: int = 1
    alpha: float | None = None
    init: BaseHiddenMarkovModel | None = None
    random_state: int | None = 0
    emissions: str = AUTO

    def read_data(
        self, paths: Sequence[PathLike], target: str | None = None, labelled: bool = True
    ) -> tuple[Sequences, None]:
        return read_sequences(*paths, target=target), None

    def fit(self, X: Dataset, y: Labels | None = None) -> Self:
        """Fit the model to sequences.

        Parameters
        ----------
        X : iterable of sequences or of str
            Training sequences of symbols or of numbers. None and NaN are missing values.
        y : iterable of sequences, default=None
            The tags of each sequence. None marks an untagged sequence or a missing tag.

        Returns
        -------
        self : HMM

        Raises
        ------
        ModelError
            If a parameter is invalid or conflicts with the tags.
        DataError
            If there are more than 2,000 distinct tags.
        """
        self._validate_numeric_parameter("n_states", 1, MAX_STATES, integer=True, allow_none=True)
        self._validate_numeric_parameter("max_iter", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("n_init", 1, integer=True)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("tol", 0)
        self._validate_numeric_parameter("alpha", 0, 1e12, allow_none=True)
        self._validate_choice_parameter("emissions", EMISSION_TYPES)
        init = self.init.model_ if isinstance(self.init, HasModel) else self.init
        if not isinstance(init, BaseHiddenMarkovModel | None):
            raise ModelError("init must be a hidden Markov model", fix="open one with symml.load")
        sequences = self._convert_sequences(X, y, init)
        tags = [tag for tag in sequences.tags.symbols if tag is not None] if sequences.tags else []
        if tags and init:
            raise ModelError("tagged sequences take no init", fix="remove init or the tags")
        default_states = [f"s{k + 1}" for k in range(self.n_states or DEFAULT_STATES)]
        states = tags or (init.states if init else default_states)
        self._check_states(states, sequences)
        self.history_: list[float] = []
        if isinstance(sequences, NumericSequences):
            assert isinstance(init, GaussianHiddenMarkovModel | None)
            self.model_ = self._fit_gaussian(sequences, states, init)
        elif tags:
            self.model_ = self._fit_supervised(sequences, tags)
        else:
            assert isinstance(init, HiddenMarkovModel | None)
            self.model_ = self._fit_unsupervised(sequences, states, init)
        self.n_iter_ = len(self.history_)
        return self

    def _convert_sequences(
        self, X: Dataset, y: Labels | None, init: BaseHiddenMarkovModel | None
    ) -> Sequences:
        if init is None:
            return as_training_sequences(X, y, self.emissions)
        emissions = GAUSSIAN if isinstance(init, GaussianHiddenMarkovModel) else CATEGORICAL
        if self.emissions not in (AUTO, emissions):
            raise ModelError(f"emissions is {self.emissions}, but those of init are {emissions}")
        return as_training_sequences(
            init.to_sequences(X) if emissions == GAUSSIAN else X, y, emissions
        )

    def _fit_gaussian(
        self,
        sequences: NumericSequences,
        states: Sequence[Hashable],
        init: GaussianHiddenMarkovModel | None,
    ) -> GaussianHiddenMarkovModel:
        names = sequences.column_names
        if reserved_names := {STATE, START, NEXT}.intersection(names):
            raise DataError(
                f"a measured column cannot be called {min(reserved_names)}", fix="rename it"
            )
        trainer = GaussianTrainer(sequences, _encode_tags(sequences, states), len(states))
        is_tagged = trainer.states >= 0
        alpha = self._resolve_alpha(TAGGED_ALPHA if is_tagged.any() else UNTAGGED_ALPHA)
        if is_tagged.any():
            starts = [trainer.estimate_from_tags(alpha)]
        elif init:
            starts = [GaussianParameters(init.start, init.transition, init.means, init.deviations)]
        else:
            rng = np.random.default_rng(self.random_state)
            starts = [trainer.estimate_from_clusters(rng) for _ in range(self.n_init)]
        max_iter = 0 if is_tagged.all() else self._resolve_max_iter(DEFAULT_MAX_ITER)
        runs = [
            self._run_until_converged(start, trainer.iterate_baum_welch(start, alpha), max_iter)
            for start in starts
        ]
        parameters, self.history_ = max(runs, key=lambda run: run[1][-1:])
        if not (init or is_tagged.any()):
            parameters = parameters.sort_states()
        return GaussianHiddenMarkovModel(states, names, *parameters, "learned")

    def _fit_unsupervised(
        self, sequences: Sequences, states: Sequence[Hashable], init: HiddenMarkovModel | None
    ) -> HiddenMarkovModel:
        symbols: Sequence[Hashable] = sequences.symbols
        codes = sequences.codes
        if init:
            symbols, codes = _extend_symbols(init.symbols, sequences)
        alpha = self._resolve_alpha(UNTAGGED_ALPHA)
        if init:
            initial_tables = [
                HmmParameters(init.start, init.transition, init.get_emission_rows(symbols))
            ]
        else:
            rng = np.random.default_rng(self.random_state)
            initial_tables = [
                _generate_random_tables(len(states), len(symbols), rng) for _ in range(self.n_init)
            ]
        trellis = Trellis(codes, sequences.end_offsets)
        # Initial zeros get no pseudocount, so they stay zero.
        prior = HmmParameters(*(alpha * (table > 0) for table in initial_tables[0]))
        runs = [
            self._run_baum_welch(trellis, symbols, initial, prior) for initial in initial_tables
        ]
        tables, self.history_ = max(runs, key=lambda run: run[1][-1:])
        return _build_model(states, symbols, tables)

    def _fit_supervised(self, sequences: Sequences, tags: list[Hashable]) -> HiddenMarkovModel:
        states = _encode_tags(sequences, tags)
        counts = count_tagged_events(sequences, states, len(tags))
        training_symbols = set(sequences.symbols)
        signature_counts = estimate_unknown_word_counts(sequences, counts.emission)
        unknown_word_counts = {
            signature: tag_counts
            for signature, tag_counts in signature_counts.items()
            if signature not in training_symbols
        }
        symbols = (*sequences.symbols, *unknown_word_counts)
        alpha = self._resolve_alpha(TAGGED_ALPHA)
        emission_counts = np.vstack([counts.emission, *unknown_word_counts.values()])
        counts = HmmParameters(counts.start + alpha, counts.transition + alpha, emission_counts)
        if (states < 0).any():
            counts = self._fit_semi_supervised(sequences, states, counts, symbols)
        return _build_model(tags, symbols, _normalize_counts(counts))

    def _fit_semi_supervised(
        self,
        sequences: Sequences,
        states: np.ndarray,
        counts: HmmParameters,
        symbols: Sequence[Hashable],
    ) -> HmmParameters:
        """Run Baum-Welch from `counts`, with each tagged symbol constrained to its state.

        Each (symbol, tag) pair gets its own emission row, which is zero in the other states.
        """
        state_count = len(counts.start)
        is_untagged = counts.emission.sum(axis=1) == 0
        symbol_indices = {
            format_state(symbol): k for k, symbol in enumerate(symbols) if not is_untagged[k]
        }
        initial_emissions = counts.emission.copy()
        for k in np.flatnonzero(is_untagged).tolist():
            initial_emissions[k] = normalize_counts(
                counts.emission[find_symbol_index(format_state(symbols[k]), symbol_indices)]
            )
        keys = sequences.codes.astype(np.intp) * (state_count + 1) + states + 1
        pairs, codes = np.unique(keys, return_inverse=True)
        symbol_codes, tag_codes = np.divmod(pairs, state_count + 1)
        is_allowed = (tag_codes[:, None] == 0) | (
            tag_codes[:, None] == np.arange(1, state_count + 1)
        )
        alpha = self._resolve_alpha(TAGGED_ALPHA)
        is_signature = np.arange(len(symbols)) >= len(sequences.symbols)
        emission_prior = initial_emissions * (is_untagged | is_signature)[:, None]
        trellis = Trellis(codes.astype(np.int32), sequences.end_offsets)
        initial_tables = counts._replace(emission=initial_emissions)
        prior = HmmParameters(
            np.full(state_count, alpha), np.full((state_count, state_count), alpha), emission_prior
        )
        tables, self.history_ = self._run_baum_welch(
            trellis, symbols, initial_tables, prior, (symbol_codes, is_allowed)
        )
        return tables

    def _run_baum_welch(
        self,
        trellis: Trellis,
        symbols: Sequence[Hashable],
        counts: HmmParameters,
        prior: HmmParameters,
        tag_constraints: TagConstraints | None = None,
    ) -> tuple[HmmParameters, list[float]]:
        """Run Baum-Welch from the normalized `counts`."""
        missing_codes = find_missing_codes(symbols)
        tables = _normalize_counts(counts, missing_codes)
        steps = _iterate_baum_welch(trellis, tables, prior, missing_codes, tag_constraints)
        default_max_iter = SEMI_SUPERVISED_MAX_ITER if tag_constraints else DEFAULT_MAX_ITER
        return self._run_until_converged(tables, steps, self._resolve_max_iter(default_max_iter))

    def _run_until_converged[T](
        self, parameters: T, steps: Iterator[tuple[float, T]], max_iter: int
    ) -> tuple[T, list[float]]:
        """Return the last parameters of `steps`, and the log likelihood before each step."""
        history: list[float] = []
        for _ in track_progress(range(max_iter), "Baum-Welch"):
            log_likelihood, parameters = next(steps)
            history.append(log_likelihood)
            if self.tol and len(history) > 1 and log_likelihood - history[-2] < self.tol:
                break
        return parameters, history

    def _resolve_max_iter(self, default: int) -> int:
        return default if self.max_iter is None else self.max_iter

    def _resolve_alpha(self, default: float) -> float:
        return default if self.alpha is None else self.alpha

    def _check_states(self, states: Sequence[Hashable], sequences: Sequences) -> None:
        if self.n_states not in (None, len(states)):
            cause = f"n_states is {self.n_states}, but the tags or init define {len(states)} states"
            raise ModelError(cause, fix="omit n_states, or omit the tags or init")
        if len(states) > MAX_STATES:
            fix = "check which column holds the tags"
            cause = f"there are {len(states):,} distinct tags; the limit is {MAX_STATES:,}"
            raise DataError(cause, fix=fix)
        # This raises if the emission table would exceed the size limit.
        compute_table_shape(
            Variable("symbol", sequences.symbols), [Variable("state", tuple(states))]
        )


def _encode_tags(sequences: Sequences, states: Sequence[Hashable]) -> np.ndarray:
    """Return the index in `states` of each position's tag, or -1 if it has none."""
    if sequences.tags is None:
        return np.full(len(sequences.codes), -1)
    state_indices = {state: index for index, state in enumerate(states)}
    state_by_code = np.array([state_indices.get(tag, -1) for tag in sequences.tags.symbols])
    return state_by_code[sequences.tags.codes]


def _iterate_baum_welch(
    trellis: Trellis,
    tables: HmmParameters,
    prior: HmmParameters,
    missing_codes: list[int],
    tag_constraints: TagConstraints | None,
) -> Iterator[tuple[float, HmmParameters]]:
    """Yield the log likelihood before each iteration, and the tables after it.

    `prior` is added to the expected counts. Every state emits `missing_codes` with probability 1.
    """
    while True:
        emission = tables.emission.copy()
        emission[missing_codes] = 1
        if tag_constraints:
            symbol_codes, is_allowed = tag_constraints
            emission = emission[symbol_codes] * is_allowed
        log_likelihood, counts = trellis.compute_expectations(tables._replace(emission=emission))
        if tag_constraints:
            emission_counts = np.zeros(tables.emission.shape)
            np.add.at(emission_counts, symbol_codes, counts.emission)
            counts = counts._replace(emission=emission_counts)
        counts = HmmParameters(*map(np.add, counts, prior, strict=True))
        tables = _normalize_counts(counts, missing_codes)
        yield log_likelihood, tables


def _extend_symbols(
    initial_symbols: Sequence[Hashable], sequences: Sequences
) -> tuple[list[Hashable], np.ndarray]:
    """Return `initial_symbols` plus the new symbols of `sequences`, and the recoded sequences."""
    symbols = {format_state(symbol): symbol for symbol in initial_symbols}
    symbols |= {
        format_state(symbol): symbol
        for symbol in sequences.symbols
        if format_state(symbol) not in symbols
    }
    symbol_indices = {text: k for k, text in enumerate(symbols)}
    code_mapping = np.array(
        [symbol_indices[format_state(symbol)] for symbol in sequences.symbols], np.int32
    )
    return list(symbols.values()), code_mapping[sequences.codes]


def _generate_random_tables(
    state_count: int, symbol_count: int, rng: np.random.Generator
) -> HmmParameters:
    """Return random unnormalized tables. Transitions are near uniform, to favour no state path."""
    transition = rng.exponential(size=(state_count, state_count)) + 1
    return HmmParameters(
        np.ones(state_count), transition, rng.exponential(size=(symbol_count, state_count))
    )


def _normalize_counts(counts: HmmParameters, missing_codes: Sequence[int] = ()) -> HmmParameters:
    emission = counts.emission.copy()
    emission[[*missing_codes]] = 0
    emission = np.ascontiguousarray(normalize_counts(emission.T).T)
    return HmmParameters(
        normalize_counts(counts.start), normalize_counts(counts.transition), emission
    )


def _build_model(
    states: Sequence[Hashable], symbols: Sequence[Hashable], tables: HmmParameters
) -> HiddenMarkovModel:
    emission = np.delete(tables.emission, find_missing_codes(symbols), axis=0).T
    if not emission.size:
        raise DataError("every symbol of the sequences is missing")
    present_symbols = [symbol for symbol in symbols if symbol is not None]
    return HiddenMarkovModel(
        states, present_symbols, *tables[:2], normalize_counts(emission), "learned"
    )
