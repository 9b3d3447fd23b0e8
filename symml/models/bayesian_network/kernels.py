"""Exact inference on a bucket tree (Dechter 1999), with Hugin's distribution pass.

A network is five arrays. Variable v has `cardinalities[v]` states. Its family, parents first and v
last, is `family_members[family_offsets[v]:family_offsets[v + 1]]`. Its table, in C order over the
family, is `tables[table_offsets[v]:table_offsets[v + 1]]`. A case holds each variable's state, or
-1 if it is unobserved.

Clique i is created by eliminating its first variable, which is its slowest axis; the other
variables are the separator. The last clique is the root, whose variables are the targets.

Small inputs run this module uncompiled, with bit-identical results. It therefore does not use
fastmath, and takes `log` and `exp` from the C library, as numba does.
"""

from math import exp, log

import numpy as np
from numpy import ndarray as Array

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import Integer, count_set_bits
from symml.models.bayesian_network.inference import (
    COUNTS,
    EXPLANATION,
    INDEX_BLOCK_SIZE,
    JOINT,
    MARGINALS,
    MAX_CLIQUE_WIDTH,
)

ONE = np.uint64(1)

type Arrays = tuple[Array, ...]


@subkernel
def _mark_ancestors(
    family_offsets: Array, family_members: Array, marked: Array, stack: Array
) -> None:
    top = 0
    for v in range(len(marked)):
        stack[top] = v
        top += marked[v]
    while top:
        top -= 1
        v = stack[top]
        for k in range(family_offsets[v], family_offsets[v + 1] - 1):
            if not marked[family_members[k]]:
                marked[family_members[k]], stack[top] = 1, family_members[k]
                top += 1


@subkernel
def _list_neighbours(graph: Array, v: Integer, neighbours: Array) -> int:
    """Write up to `MAX_CLIQUE_WIDTH` neighbours of `v` in the bitset `graph`; return the count."""
    count = 0
    for w in range(graph.shape[1]):
        bits = graph[v, w]
        while bits and count < MAX_CLIQUE_WIDTH:
            neighbours[count] = 64 * w + np.int64(count_set_bits(~bits & (bits - ONE)))
            bits &= bits - ONE
            count += 1
    return count


@subkernel
def _connect_nodes(graph: Array, group: Array, count: int) -> None:
    for a in range(count):
        for b in range(count):
            if a != b:
                graph[group[a], group[b] >> 6] |= ONE << np.uint64(group[b] & 63)


@subkernel
def _compute_fill_cost(graph: Array, cardinalities: Array, v: Integer, neighbours: Array) -> float:
    """Return the weight of the edges that eliminating `v` adds. Clique size breaks ties."""
    count = _list_neighbours(graph, v, neighbours)
    fill, size = 0, float(cardinalities[v])
    for a in range(count):
        size *= cardinalities[neighbours[a]]
        for b in range(a):
            is_adjacent = (
                graph[neighbours[a], neighbours[b] >> 6] >> np.uint64(neighbours[b] & 63)
            ) & ONE
            fill += (
                cardinalities[neighbours[a]]
                * cardinalities[neighbours[b]]
                * np.int64(is_adjacent ^ ONE)
            )
    return 1e200 if count == MAX_CLIQUE_WIDTH else fill + size / (size + 1e4)


@subkernel
def _choose_elimination_order(
    graph: Array,
    cardinalities: Array,
    uneliminated: Array,
    count: Integer,
    scopes: Array,
    costs: Array,
    neighbours: Array,
) -> bool:
    """Order by greedy weighted min-fill, and return False if a clique is too wide.

    Row i of `scopes` receives the width of clique i, followed by its variables.
    """
    stale = graph[-1]  # a spare row, for the variables whose costs have changed
    for k in range(count):
        costs[uneliminated[k]] = _compute_fill_cost(
            graph, cardinalities, uneliminated[k], neighbours
        )
    for i in range(count):
        best, min_cost = i, np.inf
        for k in range(i, count):
            if costs[uneliminated[k]] < min_cost:
                best, min_cost = k, costs[uneliminated[k]]
        v, uneliminated[best] = uneliminated[best], uneliminated[i]
        width = _list_neighbours(graph, v, neighbours)
        if width == MAX_CLIQUE_WIDTH:
            return False
        scopes[i, 0], scopes[i, 1], costs[v] = width + 1, v, np.inf
        _connect_nodes(graph, neighbours, width)
        for w in range(len(stale)):
            stale[w] = graph[v, w]
        for a in range(width):
            scopes[i, a + 2] = neighbours[a]
            graph[neighbours[a], v >> 6] &= ~(ONE << np.uint64(v & 63))
            # Fill edges also change the costs of the neighbours' neighbours.
            for w in range(len(stale) if min_cost >= 1 else 0):
                stale[w] |= graph[neighbours[a], w]
        for w in range(len(stale)):
            while stale[w]:
                u = 64 * w + np.int64(count_set_bits(~stale[w] & (stale[w] - ONE)))
                stale[w] &= stale[w] - ONE
                costs[u] = _compute_fill_cost(graph, cardinalities, u, neighbours)
    return True


@subkernel
def _find_containing_clique(
    group: Array,
    count: int,
    after: Integer,
    scopes: Array,
    clique_by_variable: Array,
    clique_offsets: Array,
) -> int:
    """Return a clique with index above `after` that contains the variables `group[:count]`.

    The smallest is returned if the default clique is large enough to justify the search.
    """
    first = clique_by_variable[-1]
    for a in range(count):
        first = min(first, clique_by_variable[group[a]])
    clique_index = first
    is_worth_searching = clique_offsets[first + 1] - clique_offsets[first] > 4 * (first - after)
    for i in range(after + 1, first if is_worth_searching else 0):
        if (
            clique_offsets[i + 1] - clique_offsets[i]
            < clique_offsets[clique_index + 1] - clique_offsets[clique_index]
        ):
            contained_count = 0
            for k in range(scopes[i, 0]):
                for a in range(count):
                    contained_count += scopes[i, k + 1] == group[a]
            clique_index = i if contained_count == count else clique_index
    return clique_index


@subkernel
def _list_unobserved(
    family_offsets: Array, family_members: Array, case: Array, v: int, group: Array
) -> int:
    count = 0
    for k in range(family_offsets[v], family_offsets[v + 1]):
        group[count] = family_members[k]
        count += case[family_members[k]] < 0
    return count


@subkernel
def _allocate_cliques(
    cardinalities: Array,
    targets: Array,
    max_entries: int,
    scopes: Array,
    clique_by_variable: Array,
    clique_offsets: Array,
) -> bool:
    """Add the root, fill `clique_offsets` and `clique_by_variable`; False if over `max_entries`."""
    root = len(scopes) - 1
    scopes[root, 0], clique_by_variable[-1], clique_offsets[0] = len(targets), root, 0
    for k in range(len(targets)):
        scopes[root, k + 1], clique_by_variable[targets[k]] = targets[k], root
    for i in range(root + 1):
        size = 1.0
        for k in range(scopes[i, 0]):
            size *= cardinalities[scopes[i, k + 1]]
        if clique_offsets[i] + size > max_entries:
            return False
        clique_offsets[i + 1] = clique_offsets[i] + int(size)
        if i < root:
            clique_by_variable[scopes[i, 1]] = i
    return True


@kernel(_nrt=False)
def plan_elimination(
    cardinalities: Array, family_offsets: Array, family_members: Array, case: Array,
    targets: Array, prune: bool, max_entries: int, graph: Array, costs: Array, scopes: Array,
    links: Array,
) -> int:  # fmt: skip
    """Build the bucket tree for all cases with the same missing variables as `case`.

    Return the number of cliques, or 0 if they would exceed `max_entries`. `graph` must be all
    zeros. The outputs are `scopes` and the first four rows of `links`:

    - `links[0, i]` is the offset of clique i's entries.
    - `links[1, i]` is the parent of clique i.
    - `links[2, v]` is the clique that receives variable v's table, or -1 if it is not needed.
    - `links[3, v]` is that table's unobserved variable if it has exactly one, otherwise -1.
    """
    variable_count = len(case)
    clique_by_variable = links[4][: variable_count + 1]
    is_relevant = links[5][:variable_count]
    uneliminated = links[6]
    group = links[7]
    for v in range(variable_count):
        is_relevant[v], clique_by_variable[v] = case[v] >= 0 or not prune, -1
    for v in targets:
        is_relevant[v], clique_by_variable[v] = 1, variable_count
    _mark_ancestors(family_offsets, family_members, is_relevant, uneliminated)
    count: Integer = np.int64(0)  # a literal 0 would compile the subkernels twice
    for v in range(variable_count):
        if is_relevant[v]:
            _connect_nodes(
                graph, group, _list_unobserved(family_offsets, family_members, case, v, group)
            )
            uneliminated[count] = v
            count += case[v] < 0 and clique_by_variable[v] < 0
    if len(targets) > MAX_CLIQUE_WIDTH or not _choose_elimination_order(
        graph, cardinalities, uneliminated, count, scopes, costs, group
    ):
        return 0
    if not _allocate_cliques(
        cardinalities, targets, max_entries, scopes[: count + 1], clique_by_variable, links[0]
    ):
        return 0
    for i in range(count):
        links[1, i] = _find_containing_clique(
            scopes[i, 2:], scopes[i, 0] - 1, i, scopes, clique_by_variable, links[0]
        )
    for v in range(variable_count):
        width = (
            _list_unobserved(family_offsets, family_members, case, v, group)
            if is_relevant[v]
            else 0
        )
        after = count if width == 1 else -1
        links[2, v] = (
            _find_containing_clique(group, width, after, scopes, clique_by_variable, links[0])
            if is_relevant[v]
            else -1
        )
        links[3, v] = group[0] if width == 1 else -1
    return count + 1


@subkernel
def _combine_factors(
    clique: Array, scope: Array, cardinalities: Array, strides: Array, factor: Array,
    accumulate: np.bool_, index: Array,
) -> float:  # fmt: skip
    """Multiply `clique` by `factor`, a table over some of its variables, and return its sum.

    If `accumulate` is true, add the marginal of `clique` to `factor` instead. `strides` holds the
    stride of each variable in `factor`, and is reset to zeros.
    """
    axis, block, index[0] = scope[0], 1, 0
    while axis and block * cardinalities[scope[axis]] <= INDEX_BLOCK_SIZE:
        for j in range(block, block * cardinalities[scope[axis]]):
            index[j] = index[j - block] + strides[scope[axis]]
        block *= cardinalities[scope[axis]]
        axis -= 1
    for k in range(axis + 1):
        index[INDEX_BLOCK_SIZE + k] = 0  # a mixed-radix counter over the slower axes
    total, offset = 0.0, 0
    for start in range(0, len(clique), block):
        if accumulate:
            for j in range(block):
                factor[np.uint64(offset + index[j])] += clique[np.uint64(start + j)]
        else:
            for j in range(block):
                clique[np.uint64(start + j)] *= factor[np.uint64(offset + index[j])]
                total += clique[np.uint64(start + j)]
        for k in range(axis, 0, -1):
            offset += strides[scope[k]]
            index[INDEX_BLOCK_SIZE + k] += 1
            if index[INDEX_BLOCK_SIZE + k] < cardinalities[scope[k]]:
                break
            offset -= index[INDEX_BLOCK_SIZE + k] * strides[scope[k]]
            index[INDEX_BLOCK_SIZE + k] = 0
    for k in range(scope[0]):
        strides[scope[k + 1]] = 0
    return total


@subkernel
def _set_strides(variables: Array, cardinalities: Array, case: Array, strides: Array) -> int:
    """Set `strides` for the unobserved `variables`, and return the offset of the observed ones."""
    stride, offset = 1, 0
    for k in range(len(variables) - 1, -1, -1):
        v = variables[k]
        if case[v] < 0:
            strides[v] = stride
        else:
            offset += stride * case[v]
        stride *= cardinalities[v]
    return offset


@subkernel
def _multiply_and_rescale(
    clique: Array, scope: Array, cardinalities: Array, strides: Array, factor: Array, index: Array
) -> float:
    """Multiply `clique` by `factor`, rescale it near underflow, and return the log divisor."""
    total = _combine_factors(clique, scope, cardinalities, strides, factor, np.bool_(False), index)
    if total == 0 or 1e-20 < total < 1e20:
        return 0.0
    for j in range(len(clique)):
        clique[j] /= total
    return log(total)


@kernel(_nrt=False)
def propagate_evidence(
    network_arrays: Arrays, scopes: Array, links: Array, cases: Array, weights: Array, mode: int,
    float_buffer: Array, integer_buffer: Array, out: Array, log_probabilities: Array,
) -> None:  # fmt: skip
    """Write each case's log probability, and the result that `mode` selects to its row of `out`.

    The result is the JOINT of the targets, the concatenated MARGINALS, or the states of the most
    probable EXPLANATION, whose log probability is then written instead. Weighted expected COUNTS
    are all added to row 0. `float_buffer` and `integer_buffer` are scratch space.
    """
    cardinalities = network_arrays[0]
    clique_offsets = links[0]
    root = len(scopes) - 1
    variable_count = len(cardinalities)
    strides = integer_buffer[:variable_count]
    state_offsets = integer_buffer[variable_count : 2 * variable_count + 1]
    index = integer_buffer[2 * variable_count + 1 :]
    state_offsets[0] = 0
    for v in range(variable_count):
        strides[v], state_offsets[v + 1] = 0, state_offsets[v] + cardinalities[v]
    potentials = float_buffer[: clique_offsets[root + 1]]
    remaining_buffer = float_buffer[clique_offsets[root + 1] :]
    unary_factors = remaining_buffer[: state_offsets[variable_count]]
    message = remaining_buffer[state_offsets[variable_count] :]
    workspace = potentials, message, unary_factors, state_offsets, strides, index
    for row in range(len(cases)):
        log_scale = _initialize_cliques(network_arrays, scopes, links, cases[row], workspace)
        total = 0.0
        log_scale += _collect_messages(
            cardinalities, scopes, links, cases[row], mode == EXPLANATION, workspace
        )
        for j in range(clique_offsets[root], clique_offsets[root + 1]):
            total += potentials[j]
        log_probabilities[row] = log_scale + log(total) if total > 0 else -np.inf
        if mode == JOINT:
            for j in range(clique_offsets[root + 1] - clique_offsets[root]):
                out[row, j] = potentials[clique_offsets[root] + j] / total
        elif mode == EXPLANATION:
            _backtrack_states(cardinalities, scopes, clique_offsets, potentials, out[row])
        elif log_probabilities[row] > -np.inf:
            potentials[clique_offsets[root]] = weights[row] if mode == COUNTS else 1.0
            _distribute_messages(cardinalities, scopes, links, cases[row], workspace)
            for j in range(len(unary_factors) if mode == MARGINALS else 0):
                out[row, j] = unary_factors[j]
            if mode == COUNTS:
                _accumulate_counts(network_arrays, scopes, links, cases[row], workspace, out[0])


@subkernel
def _initialize_cliques(
    network_arrays: Arrays, scopes: Array, links: Array, case: Array, workspace: Arrays
) -> float:
    """Multiply each table into its clique, and return the total log scale factor.

    Tables with one unobserved variable are summed as logs in `unary_factors`, since a variable may
    have thousands of them.
    """
    cardinalities, family_offsets, family_members, table_offsets, tables = network_arrays
    potentials, _, unary_factors, state_offsets, strides, index = workspace
    clique_offsets, log_scale = links[0], 0.0
    for j in range(len(potentials)):
        potentials[j] = 1.0
    for j in range(len(unary_factors)):
        unary_factors[j] = 0.0
    for v in range(len(cardinalities)):
        clique_index, u = links[2, v], links[3, v]
        if clique_index < 0:
            continue
        offset = table_offsets[v] + _set_strides(
            family_members[family_offsets[v] : family_offsets[v + 1]], cardinalities, case, strides
        )
        if u >= 0:
            for s in range(cardinalities[u]):
                probability = tables[offset + s * strides[u]]
                unary_factors[state_offsets[u] + s] += (
                    log(probability) if probability > 0 else -np.inf
                )
            strides[u] = 0
        else:
            clique = potentials[clique_offsets[clique_index] : clique_offsets[clique_index + 1]]
            log_scale += _multiply_and_rescale(
                clique, scopes[clique_index], cardinalities, strides, tables[offset:], index
            )
    return log_scale


@subkernel
def _collect_messages(
    cardinalities: Array,
    scopes: Array,
    links: Array,
    case: Array,
    maximise: bool,
    workspace: Arrays,
) -> float:
    """Pass messages up to the root, and return the total log scale factor."""
    potentials, message, unary_factors, state_offsets, strides, index = workspace
    clique_offsets, root, log_scale = links[0], len(scopes) - 1, 0.0
    for i in range(root + 1):
        clique = potentials[clique_offsets[i] : clique_offsets[i + 1]]
        for k in range(1 if i < root else scopes[i, 0]):
            u = scopes[i, k + 1]
            unary_factor = unary_factors[state_offsets[u] : state_offsets[u + 1]]
            shift = _convert_from_logs(unary_factor)
            if shift < 0:
                strides[u] = 1
                log_scale += shift + _multiply_and_rescale(
                    clique, scopes[i], cardinalities, strides, unary_factor, index
                )
        if i < root:
            _marginalize_first_axis(clique, cardinalities[scopes[i, 1]], maximise, message)
            _set_strides(scopes[i, 2 : scopes[i, 0] + 1], cardinalities, case, strides)
            parent_clique = potentials[
                clique_offsets[links[1, i]] : clique_offsets[links[1, i] + 1]
            ]
            log_scale += _multiply_and_rescale(
                parent_clique, scopes[links[1, i]], cardinalities, strides, message, index
            )
    return log_scale


@subkernel
def _distribute_messages(
    cardinalities: Array, scopes: Array, links: Array, case: Array, workspace: Arrays
) -> None:
    """Convert each clique to its posterior, and write the marginals to `unary_factors`."""
    potentials, message, unary_factors, state_offsets, strides, index = workspace
    clique_offsets = links[0]
    for i in range(len(scopes) - 2, -1, -1):
        clique = potentials[clique_offsets[i] : clique_offsets[i + 1]]
        v = scopes[i, 1]
        parent = links[1, i]
        for j in range(len(clique) // cardinalities[v]):
            message[j] = 0.0
        _set_strides(scopes[i, 2 : scopes[i, 0] + 1], cardinalities, case, strides)
        parent_clique = potentials[clique_offsets[parent] : clique_offsets[parent + 1]]
        _combine_factors(
            parent_clique, scopes[parent], cardinalities, strides, message, np.bool_(True), index
        )
        _absorb_message(
            clique,
            len(clique) // cardinalities[v],
            message,
            unary_factors[state_offsets[v] : state_offsets[v + 1]],
        )


@subkernel
def _accumulate_counts(
    network_arrays: Arrays, scopes: Array, links: Array, case: Array, workspace: Arrays, out: Array
) -> None:
    cardinalities, family_offsets, family_members, table_offsets, _ = network_arrays
    potentials, strides, index = workspace[0], workspace[4], workspace[5]
    for v in range(len(cardinalities)):
        offset = table_offsets[v] + _set_strides(
            family_members[family_offsets[v] : family_offsets[v + 1]], cardinalities, case, strides
        )
        clique_index = links[2, v]
        clique = potentials[links[0, clique_index] : links[0, clique_index + 1]]
        _combine_factors(
            clique,
            scopes[clique_index],
            cardinalities,
            strides,
            out[offset:],
            np.bool_(True),
            index,
        )


@subkernel
def _convert_from_logs(logs: Array) -> float:
    """Replace `logs` with `exp(logs - shift)`, at most e, and return the shift.

    The shift is 0 only if all `logs` are 0, so that the factor has no effect.
    """
    minimum, maximum = np.inf, -np.inf
    for x in logs:
        minimum, maximum = min(minimum, x), max(maximum, x)
    if minimum == 0:
        return 0.0
    for s in range(len(logs)):
        logs[s] = exp(logs[s] - maximum + 1) if maximum > -np.inf else 0.0
    return maximum - 1


@subkernel
def _marginalize_first_axis(
    clique: Array, cardinality: int, maximise: bool, message: Array
) -> None:
    """Sum or maximise out the slowest axis."""
    size = len(clique) // cardinality
    for j in range(size):
        message[j] = clique[j]
    for s in range(1, cardinality):
        layer = clique[s * size :]
        for j in range(size):
            message[j] = max(message[j], layer[j]) if maximise else message[j] + layer[j]


@subkernel
def _absorb_message(clique: Array, size: int, message: Array, marginal: Array) -> None:
    """Calibrate `clique` to the separator posterior `message`; write its first `marginal`."""
    for s in range(len(marginal)):
        marginal[s] = 0.0
    for j in range(size):
        total = 0.0
        for s in range(len(marginal)):
            total += clique[np.uint64(s * size + j)]
        ratio = message[j] / total if total > 1e-300 else 0.0
        for s in range(len(marginal)):
            clique[np.uint64(s * size + j)] *= ratio
            marginal[s] += clique[np.uint64(s * size + j)]


@subkernel
def _backtrack_states(
    cardinalities: Array, scopes: Array, clique_offsets: Array, potentials: Array, states: Array
) -> None:
    """Write each variable's best state given its separator to `states`. Ties go to the first."""
    for i in range(len(scopes) - 2, -1, -1):
        v, offset, best = scopes[i, 1], 0, 0
        for k in range(2, scopes[i, 0] + 1):
            offset = offset * cardinalities[scopes[i, k]] + int(states[scopes[i, k]])
        size = (clique_offsets[i + 1] - clique_offsets[i]) // cardinalities[v]
        for s in range(cardinalities[v]):
            if (
                potentials[clique_offsets[i] + s * size + offset]
                > potentials[clique_offsets[i] + best * size + offset]
            ):
                best = s
        states[v] = best
