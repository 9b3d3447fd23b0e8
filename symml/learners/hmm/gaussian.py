"""Training of Gaussian emissions: from tags, or by Baum-Welch from a k-means partition."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.vq import kmeans, vq

from symml.data.sequences.numeric import NumericSequences
from symml.errors import DataError
from symml.learners.hmm.supervised_counts import count_tagged_transitions
from symml.models.hmm.gaussian import allocate_densities, compute_scaled_densities
from symml.models.hmm.trellis import HmmParameters, Trellis, check_trellis_size
from symml.models.probability_tables import normalize_counts

MIN_RELATIVE_VARIANCE = 1e-10  # of a state, as a fraction of the variable's total variance
MIN_STATE_WEIGHT = 1e-6  # a state with less keeps the variable's overall distribution
MIN_TAGGED_COUNT = 2  # one value has no variance
MAX_CLUSTERED_ROWS = 2000
KMEANS_START_COUNT = 5


class GaussianParameters(NamedTuple):
    """`means` and `deviations` have one row per state and one column per variable."""

    start: np.ndarray
    transition: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    def sort_states(self) -> GaussianParameters:
        """Return the parameters with the states in ascending order of their first mean."""
        order = self.means[:, 0].argsort(kind="stable")
        return GaussianParameters(
            *(table[order] for table in self._replace(transition=self.transition[:, order]))
        )


class GaussianTrainer:
    """Estimates parameters from `sequences`. `states` has each position's tagged state, or -1."""

    def __init__(self, sequences: NumericSequences, states: np.ndarray, state_count: int) -> None:
        check_trellis_size(len(states), state_count)
        self.sequences, self.states, self.state_count = sequences, states, state_count
        is_present = ~np.isnan(sequences.values)
        for name, has_value in zip(sequences.column_names, is_present.any(axis=0), strict=True):
            if not has_value:
                raise DataError(f"every value of {name} is missing")
        counts = is_present.sum(axis=0)
        self.centres = sequences.values.sum(axis=0, where=is_present) / counts
        offsets = np.where(is_present, sequences.values - self.centres, 0)
        self.scales = np.sqrt((offsets**2).sum(axis=0) / counts)
        self.scales[self.scales == 0] = 1
        self.z_scores = offsets / self.scales
        self.moments = np.ascontiguousarray(
            np.hstack([is_present, self.z_scores, self.z_scores**2])
        )

    def estimate_from_tags(self, alpha: float) -> GaussianParameters:
        start, transition = count_tagged_transitions(self.sequences, self.states, self.state_count)
        weights = self.states[:, None] == np.arange(self.state_count)
        return self._estimate_parameters(
            HmmParameters(start + alpha, transition + alpha, weights), MIN_TAGGED_COUNT
        )

    def estimate_from_clusters(self, rng: np.random.Generator) -> GaussianParameters:
        """Return the emissions of a k-means partition, with uniform starts and transitions."""
        rows = self.z_scores[self.moments[:, : len(self.scales)].any(axis=1)]
        sample = rng.choice(rows, min(len(rows), MAX_CLUSTERED_ROWS), replace=False)
        centroids, _ = kmeans(
            sample, min(self.state_count, len(sample)), KMEANS_START_COUNT, rng=rng
        )
        weights = vq(self.z_scores, centroids)[0][:, None] == np.arange(self.state_count)
        uniform = np.ones((self.state_count, self.state_count))
        return self._estimate_parameters(
            HmmParameters(uniform[0], uniform, weights), MIN_TAGGED_COUNT
        )

    def iterate_baum_welch(
        self, parameters: GaussianParameters, alpha: float
    ) -> Iterator[tuple[float, GaussianParameters]]:
        """Yield the log likelihood before each iteration, and the parameters after it."""
        trellis = Trellis(self.sequences.codes, self.sequences.end_offsets)
        start_prior, transition_prior = (alpha * (table > 0) for table in parameters[:2])
        tagged_positions = np.flatnonzero(self.states >= 0)
        is_allowed = self.states[tagged_positions, None] == np.arange(self.state_count)
        emission, log_scales = allocate_densities(len(self.states), self.state_count)
        while True:
            start, transition, means, deviations = parameters
            compute_scaled_densities(self.sequences.values, means, deviations, emission, log_scales)
            emission[tagged_positions] *= is_allowed
            log_likelihood, counts = trellis.compute_expectations(
                HmmParameters(start, transition, emission), count_emissions=False
            )
            counts = counts._replace(
                start=counts.start + start_prior, transition=counts.transition + transition_prior
            )
            parameters = self._estimate_parameters(counts, MIN_STATE_WEIGHT)
            yield log_likelihood + float(log_scales.sum()), parameters

    def _estimate_parameters(self, counts: HmmParameters, min_weight: float) -> GaussianParameters:
        """`counts.emission` has each position's weight in each state."""
        totals, sums, squares = np.hsplit(counts.emission.T @ self.moments, 3)
        divisors = np.maximum(totals, MIN_STATE_WEIGHT)
        means = sums / divisors
        variances = np.where(totals < min_weight, 1, squares / divisors - means**2)
        return GaussianParameters(
            normalize_counts(counts.start),
            normalize_counts(counts.transition),
            self.centres + means * self.scales,
            np.sqrt(np.maximum(variances, MIN_RELATIVE_VARIANCE)) * self.scales,
        )
