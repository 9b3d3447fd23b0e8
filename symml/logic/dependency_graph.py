"""The predicate dependency graph: callees, callers and cycles.

A graph is a mapping from every node to its successors. Insertion order decides the order of every
result, so evaluation order and exports are deterministic.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Not, Or, Predicate
from symml.logic.terms import Term
lazy from symml.logic.control import iter_possible_calls

type CallGraph = dict[Predicate, dict[Predicate, None]]
"""The distinct callees of each predicate, in source order."""


def iter_calls(body: Iterable[Literal], enclosing_operator: str = "") -> Iterator[tuple[Atom, str]]:
    """Yield each atom of `body` with its outermost enclosing `not` or aggregate function, or ""."""
    for literal in body:
        if isinstance(literal, Atom):
            yield literal, enclosing_operator
        elif isinstance(literal, Not):
            yield from iter_calls(literal.body, enclosing_operator or "not")
        elif isinstance(literal, Aggregate):
            yield from iter_calls(literal.body, enclosing_operator or literal.function)
        elif isinstance(literal, Or):
            for branch in literal.branches:
                yield from iter_calls(branch, enclosing_operator)


def iter_simple_literals(body: Iterable[Literal]) -> Iterator[Atom | Compare]:
    """Yield the atoms and comparisons of a body, at any depth."""
    for literal in body:
        if isinstance(literal, Atom | Compare):
            yield literal
        else:
            for inner_body in literal.branches if isinstance(literal, Or) else [literal.body]:
                yield from iter_simple_literals(inner_body)


def iter_terms(body: Iterable[Literal]) -> Iterator[Term]:
    """Yield the arguments and operands of a body's literals, at any depth."""
    for literal in iter_simple_literals(body):
        yield from literal.args if isinstance(literal, Atom) else (literal.left, literal.right)


def build_call_graph(clauses: Iterable[Clause]) -> CallGraph:
    """Return the call graph. Every predicate that `clauses` define or call is a key."""
    graph: CallGraph = {}
    for clause in clauses:
        callees = graph.setdefault(clause.head.predicate, {})
        for atom, _ in iter_calls(clause.body):
            callees[atom.predicate] = None
            graph.setdefault(atom.predicate, {})
    return graph


def find_reachable[N: Hashable](
    roots: Iterable[N], find_successors: Callable[[N], Iterable[N]]
) -> dict[N, list[N]]:
    """Return the subgraph that is reachable from `roots`, with its nodes in breadth-first order.

    >>> find_reachable("a", {"a": "bb", "b": "ac", "c": "", "d": "a"}.__getitem__)
    {'a': ['b'], 'b': ['a', 'c'], 'c': []}
    """
    graph: dict[N, list[N]] = {}
    queue = list(roots)
    for node in queue:  # the loop also visits the nodes that it appends
        if node not in graph:
            graph[node] = list(dict.fromkeys(find_successors(node)))
            queue += graph[node]
    return graph


def find_callers(clauses: Iterable[Clause], predicates: Iterable[Predicate]) -> set[Predicate]:
    """Return the predicates whose clauses call one of `predicates`, directly or transitively."""
    predicates = list(predicates)
    if not predicates:
        return set()
    callers: dict[Predicate, list[Predicate]] = {}
    for clause in clauses:
        for atom in iter_possible_calls(clause.body):
            callers.setdefault(atom.predicate, []).append(clause.head.predicate)
    reachable = find_reachable(predicates, lambda callee: callers.get(callee, ()))
    return {*direct_callers for direct_callers in reachable.values()}


def find_cycles[N: Hashable](graph: Mapping[N, Iterable[N]]) -> dict[N, list[N]]:
    """Map each node that lies on a cycle to its strongly connected component.

    >>> find_cycles({"a": "b", "b": "ac", "c": "", "d": "d"})
    {'a': ['a', 'b'], 'b': ['a', 'b'], 'd': ['d']}
    """
    return {
        node: component
        for component in find_strongly_connected_components(graph)
        if len(component) > 1 or component[0] in graph[component[0]]
        for node in component
    }


def find_strongly_connected_components[N: Hashable](
    graph: Mapping[N, Iterable[N]],
) -> list[list[N]]:
    """Return the strongly connected components, successors first (iterative Tarjan's algorithm).

    >>> find_strongly_connected_components({"a": "b", "b": "ac", "c": ""})
    [['c'], ['a', 'b']]
    """
    result: list[list[N]] = []
    stack: list[N] = []
    lowlink: dict[N, float] = {}  # the lowest index in `stack` that a node is known to reach
    search_path: list[tuple[N, int, Iterator[N]]] = []

    def visit_node(node: N) -> None:
        lowlink[node] = len(stack)
        search_path.append((node, len(stack), iter(graph[node])))
        stack.append(node)

    for root in graph:
        if root not in lowlink:
            visit_node(root)
        while search_path:
            node, stack_index, successors = search_path[-1]
            for successor in successors:
                if successor not in lowlink:
                    visit_node(successor)
                    break
                lowlink[node] = min(lowlink[node], lowlink[successor])
            else:
                search_path.pop()
                if lowlink[node] == stack_index:
                    result.append(stack[stack_index:])
                    lowlink.update(dict.fromkeys(stack[stack_index:], float("inf")))
                    del stack[stack_index:]
                else:
                    parent = search_path[-1][0]
                    lowlink[parent] = min(lowlink[parent], lowlink[node])
    return result
