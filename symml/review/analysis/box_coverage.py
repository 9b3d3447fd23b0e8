"""Search for a point of one box that lies outside a set of other boxes.

This is satisfiability, solved by unit propagation and splitting (Davis, Logemann and Loveland,
1962). A set of boxes is a bitset (an integer with one bit per box), so a search step costs a few
operations per axis. `domain_partition` defines axes, cells and boxes.
"""

from collections.abc import Iterable, Iterator, Sequence

from symml.errors import LimitError
from symml.logic.classifiers import Condition
from symml.logic.schema import Attribute
from symml.review.analysis.domain_partition import DomainPartition

MAX_SEARCH_STEPS = 2_000_000
MAX_AXES_IN_FULL_EXAMPLE = 8  # with more axes, an example row omits unconstrained values
type Region = list[int]
"""One bit mask of cells per axis."""


def iter_set_bits(bits: int) -> Iterator[int]:
    """Yield the indices of the set bits of `bits`, lowest first."""
    while bits:
        lowest_bit = bits & -bits
        yield lowest_bit.bit_length() - 1
        bits ^= lowest_bit


class _AxisIndex(dict[int, tuple[int, int]]):
    """Maps a cell mask to two bitsets: the boxes that intersect it, and that do not contain it."""

    def __init__(self, masks: Sequence[int], full_mask: int) -> None:
        self.all_boxes = (1 << len(masks)) - 1
        self.masks = masks
        changes = [0] * (full_mask.bit_length() + 1)
        for box_index, mask in enumerate(masks):
            for cell in iter_set_bits(mask ^ (mask << 1)):
                changes[cell] |= 1 << box_index
        admitting, cells = 0, []
        for change in changes[:-1]:
            admitting ^= change
            cells.append((admitting, self.all_boxes ^ admitting))
        # sparse_table[level][cell] holds the bitsets for the 2**level cells that start at `cell`.
        self.sparse_table = [cells]
        while 2 ** len(self.sparse_table) <= len(cells):
            previous_level = self.sparse_table[-1]
            pairs = zip(
                previous_level, previous_level[2 ** (len(self.sparse_table) - 1) :], strict=False
            )
            self.sparse_table.append(
                [(left[0] | right[0], left[1] | right[1]) for left, right in pairs]
            )

    def __missing__(self, mask: int) -> tuple[int, int]:
        intersecting = not_containing = 0
        edges = iter_set_bits(mask ^ (mask << 1))
        for start, stop in zip(edges, edges, strict=True):
            level = (stop - start).bit_length() - 1
            left = self.sparse_table[level][start]
            right = self.sparse_table[level][stop - (1 << level)]
            intersecting |= left[0] | right[0]
            not_containing |= left[1] | right[1]
        self[mask] = intersecting, not_containing
        return intersecting, not_containing


class BoxSet:
    """The boxes of a list of rule bodies. Bit i of a bitset of boxes refers to `bodies[i]`."""

    def __init__(self, schema: Sequence[Attribute], bodies: Sequence[Sequence[Condition]]) -> None:
        self.partition = DomainPartition(schema, bodies)
        self.boxes = list(map(self.partition.build_box, bodies))
        self.full_masks = self.partition.full_masks
        self.step_count = 0
        self.axes = [
            _AxisIndex([box.get(axis_index, full_mask) for box in self.boxes], full_mask)
            for axis_index, full_mask in enumerate(self.full_masks)
        ]

    def intersect_boxes(self, *box_indices: int) -> Region:
        """Return the intersection of the boxes at `box_indices`."""
        region = list(self.full_masks)
        for box_index in box_indices:
            for axis, mask in self.boxes[box_index].items():
                region[axis] &= mask
        return region

    def find_intersecting_boxes(self, region: Region, candidates: int) -> int:
        """Return the subset of the bitset `candidates` whose boxes intersect `region`."""
        for axis, mask in zip(self.axes, region, strict=True):
            candidates &= axis[mask][0]
        return candidates

    def find_containing_boxes(self, region: Region, candidates: int) -> int:
        """Return the subset of the bitset `candidates` whose boxes contain `region`."""
        for axis, mask in zip(self.axes, region, strict=True):
            candidates &= ~axis[mask][1]
        return candidates

    def find_uncovered_region(self, region: Region, covering_boxes: int) -> Region | None:
        """Return a subregion of `region` outside all `covering_boxes`, or None if they cover it."""
        if not all(region):
            return None
        axes: Iterable[int] = range(len(region))
        stack = [(list(region), self.find_intersecting_boxes(region, covering_boxes), axes)]
        while stack:
            self._count_step()
            subregion, active_boxes, axes = stack.pop()
            if (propagation := self._propagate_units(subregion, active_boxes, axes)) is None:
                continue
            active_boxes, binary_boxes, boxes_by_axis = propagation
            corner = self._find_uncovered_corner(subregion, active_boxes, boxes_by_axis)
            if corner is not None:
                return corner
            axis_index, split_masks = self._choose_split(subregion, binary_boxes, boxes_by_axis)
            for mask in split_masks:
                child_region = [*subregion[:axis_index], mask, *subregion[axis_index + 1 :]]
                stack.append(
                    (child_region, active_boxes & self.axes[axis_index][mask][0], boxes_by_axis)
                )
        return None

    def _count_step(self) -> None:
        self.step_count += 1
        if self.step_count > MAX_SEARCH_STEPS:
            cause = f"comparing these rules takes over {MAX_SEARCH_STEPS:,} steps"
            raise LimitError(cause, fix="split the classifier, or compare on data")

    def _propagate_units(
        self, subregion: Region, active_boxes: int, axes: Iterable[int]
    ) -> tuple[int, int, dict[int, int]] | None:
        """Shrink `subregion` in place to exclude each box that only one axis can exclude.

        Return None if the boxes cover `subregion`. Otherwise return the boxes that still
        intersect it, the subset that exactly two axes can exclude (all of them if that subset is
        empty), and for each axis the boxes that it can exclude.
        """
        while True:
            boxes_by_axis = {
                index: boxes
                for index in axes
                if (boxes := self.axes[index][subregion[index]][1] & active_boxes)
            }
            at_least_one = at_least_two = at_least_three = 0
            for boxes in boxes_by_axis.values():
                at_least_three |= at_least_two & boxes
                at_least_two |= at_least_one & boxes
                at_least_one |= boxes
            if active_boxes != at_least_one:
                return None
            if not (unit_boxes := active_boxes ^ at_least_two):
                binary_boxes = active_boxes ^ at_least_three
                return active_boxes, binary_boxes or active_boxes, boxes_by_axis
            axes = boxes_by_axis
            for axis_index in axes:
                if axis_units := unit_boxes & boxes_by_axis[axis_index]:
                    axis = self.axes[axis_index]
                    for box_index in iter_set_bits(axis_units):
                        subregion[axis_index] &= ~axis.masks[box_index]
                    if not subregion[axis_index]:
                        return None
                    active_boxes &= axis[subregion[axis_index]][0]

    def _find_uncovered_corner(
        self, subregion: Region, active_boxes: int, boxes_by_axis: Iterable[int]
    ) -> Region | None:
        """Return `subregion` restricted to the lowest cell of each tested axis, or None if covered.

        The lowest cell is the missing value if `subregion` allows it, and most rules fail on that.
        """
        corner = list(subregion)
        for axis_index in boxes_by_axis:
            corner[axis_index] &= -corner[axis_index]
            active_boxes &= self.axes[axis_index][corner[axis_index]][0]
        return None if active_boxes else corner

    def _choose_split(
        self, subregion: Region, binary_boxes: int, boxes_by_axis: dict[int, int]
    ) -> tuple[int, list[int]]:
        """Return the axis that most `binary_boxes` test, and its masks, the most promising last."""
        for axis_index, boxes in boxes_by_axis.items():
            # No branching is needed if the missing value excludes every box that tests this axis.
            if subregion[axis_index] & 1 and not boxes & self.axes[axis_index][1][0]:
                return axis_index, [1]
        axis_index = max(
            boxes_by_axis, key=lambda index: (boxes_by_axis[index] & binary_boxes).bit_count()
        )
        box_index = next(iter_set_bits(boxes_by_axis[axis_index] & binary_boxes))
        mask = self.axes[axis_index].masks[box_index]
        return axis_index, [subregion[axis_index] & mask, subregion[axis_index] & ~mask]

    def find_uncovered_point(self, region: Region, covering_boxes: int) -> list[int] | None:
        """Return one cell index per axis for a point of `region` outside `covering_boxes`.

        Non-missing values are preferred. Return None if `region` is covered.
        """
        if (subregion := self.find_uncovered_region(region, covering_boxes)) is None:
            return None
        point = [mask & -mask for mask in subregion]
        for axis_index, mask in enumerate(region):
            needs_value = (
                len(region) <= MAX_AXES_IN_FULL_EXAMPLE or mask != self.full_masks[axis_index]
            )
            if needs_value and point[axis_index] == 1:
                point[axis_index] = self._choose_non_missing_cell(
                    point, axis_index, mask, covering_boxes
                )
        return [mask.bit_length() - 1 for mask in point]

    def _choose_non_missing_cell(
        self, point: Region, axis_index: int, mask: int, covering_boxes: int
    ) -> int:
        line = [*point[:axis_index], mask, *point[axis_index + 1 :]]
        for box_index in iter_set_bits(self.find_intersecting_boxes(line, covering_boxes)):
            mask &= ~self.axes[axis_index].masks[box_index]
        mask &= ~1
        return mask & -mask or 1
