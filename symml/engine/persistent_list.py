"""An immutable list that shares its items with the lists that extend it."""

from collections.abc import Iterable, Iterator
from typing import Self

type Node[T] = tuple[Node[T], T] | None


class PersistentList[T]:
    """A sequence with constant-time `with_item`, of which a snapshot needs no copy.

    >>> first = PersistentList("ab")
    >>> list(first.with_item("c")), list(first)
    (['a', 'b', 'c'], ['a', 'b'])
    """

    __slots__ = ("_last_node",)

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._last_node: Node[T] = None
        for item in items:
            self._last_node = self._last_node, item

    def with_item(self, item: T) -> Self:
        """Return a new list that ends in `item`."""
        extended = type(self)()
        extended._last_node = self._last_node, item
        return extended

    def __bool__(self) -> bool:
        return self._last_node is not None

    def __iter__(self) -> Iterator[T]:
        items, node = [], self._last_node
        while node is not None:
            node, item = node
            items.append(item)
        return reversed(items)
