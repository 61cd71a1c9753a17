"""Fitted trees as plain arrays: quick to evaluate, and safe to save."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from urbanbench.benchmark.method import Part
from urbanbench.benchmark.system.threads import in_blocks, kernel

BATCH = 128
MOST_SWEPT_LEAVES = 128  # node numbers must fit a byte


@dataclass(eq=False)
class Trees(Part):
    """Tree t has the nodes `starts[t]:starts[t + 1]`, parents first.

    A point goes to node `left` of its tree if its `feature` is at most `threshold`, else to `right`.
    A leaf points at itself.
    """

    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray

    unsaved = ("_checked",)

    @classmethod
    def join(cls, trees: list[tuple[np.ndarray, ...]]) -> Any:
        feature, threshold, left, right, values = (np.concatenate(column) for column in zip(*trees, strict=True))
        # Rounded down, so that a float32 feature falls on the same side as it does of the float64 threshold.
        narrow = np.clip(threshold, -3e38, 3e38).astype(np.float32)
        narrow = np.where(narrow > threshold, np.nextafter(narrow, np.float32(-np.inf)), narrow)
        starts = np.cumsum([0, *(len(tree[0]) for tree in trees)])
        return cls(
            starts,
            feature.astype(np.uint32),
            narrow,
            left.astype(np.uint32),
            right.astype(np.uint32),
            values.astype(np.float32),
        )

    def nodes(self, features: np.ndarray) -> tuple[np.ndarray, ...]:
        """The arrays for a kernel, which checks no index: so a damaged model is caught here."""
        if not getattr(self, "_checked", False):
            sizes = np.diff(self.starts)
            columns = (self.feature, self.threshold, self.left, self.right, self.values)
            if self.starts[0] != 0 or sizes.min() < 1 or any(len(column) != self.starts[-1] for column in columns):
                raise ValueError("the model's trees are damaged")
            size = np.repeat(sizes, sizes)
            own = np.arange(len(size)) - np.repeat(self.starts[:-1], sizes)
            leaf = (self.left == own) & (self.right == own)
            inner = (np.minimum(self.left, self.right) > own) & (np.maximum(self.left, self.right) < size)
            if not (leaf | inner).all() or self.feature.max() >= len(features):
                raise ValueError("the model's trees are damaged")
            self._checked = True
        return self.starts, self.feature, self.threshold, self.left, self.right, self.values


class Forest(Trees):
    """Deep trees whose leaves hold class probabilities."""

    @classmethod
    def from_sklearn(cls, forest: Any) -> "Forest":
        def arrays(tree: Any) -> tuple[np.ndarray, ...]:
            leaf, own, values = tree.children_left < 0, np.arange(tree.node_count), tree.value[:, 0]
            left, right = np.where(leaf, own, tree.children_left), np.where(leaf, own, tree.children_right)
            shares = values / values.sum(axis=1, keepdims=True) * leaf[:, None]
            return np.maximum(tree.feature, 0), tree.threshold, left, right, shares

        return cls.join([arrays(estimator.tree_) for estimator in forest.estimators_])

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        sums = np.zeros((features.shape[1], self.values.shape[1]), np.float32)
        in_blocks(_descend, len(sums), *self.nodes(features), features, sums, block=2048)
        return sums / (len(self.starts) - 1)


class Boosted(Trees):
    """Shallow trees whose leaves add to one class's score each, in turn. `values` has one column."""

    outputs: int

    @classmethod
    def from_lightgbm(cls, booster: Any) -> "Boosted | None":
        """None for the unusual models that only LightGBM itself can evaluate."""
        header, *blocks = booster.model_to_string().split("end of trees")[0].split("\nTree=")
        head, *trees = (dict(line.partition("=")[::2] for line in block.splitlines()) for block in [header, *blocks])
        if not (head["objective"].startswith("multiclass ") or head["objective"] == "binary sigmoid:1"):
            return None
        if "average_output" in head or not all(map(_plain_tree, trees)):
            return None
        model = cls.join([tuple(_lightgbm_arrays(tree)) for tree in trees])
        model.outputs = int(head["num_tree_per_iteration"])
        return model

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        # A binary model scores the second class against a first that stays at zero.
        result = np.empty((features.shape[1], max(self.outputs, 2)), np.float32)
        in_blocks(_sweep, len(result), *self.nodes(features), self.outputs, features, result, block=2048)
        return result


def _plain_tree(tree: dict[str, str]) -> bool:
    # Decision type 2 is `<=` on a number, with no special case for zero or missing values.
    numeric = set(tree["decision_type"].split()) <= {"0", "2"}
    return numeric and tree["is_linear"] == "0" and int(tree["num_leaves"]) <= MOST_SWEPT_LEAVES


def _lightgbm_arrays(tree: dict[str, str]) -> Iterator[np.ndarray]:
    def column(name: str) -> np.ndarray:
        return np.array(tree[name].split(), float)

    inner = int(tree["num_leaves"]) - 1
    leaves = np.arange(inner, 2 * inner + 1)
    yield np.concatenate([column("split_feature"), np.zeros(inner + 1)])
    yield np.concatenate([column("threshold"), np.zeros(inner + 1)])
    for child in (column("left_child"), column("right_child")):  # leaf i is written as -i - 1
        yield np.concatenate([np.where(child < 0, inner - child - 1, child), leaves])
    yield np.concatenate([np.zeros(inner), column("leaf_value")])[:, None]


@kernel
def _descend(
    start: int,
    stop: int,
    starts: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Split the block's points down each tree, node by node: no branch depends on a single point."""
    count = stop - start
    rows, spare = np.empty(count, np.uint16), np.empty(count, np.uint16)
    pending = np.empty((count + 1, 3), np.uint64)
    one = np.uint64(1)
    for tree in range(len(starts) - 1):
        root = np.uint64(starts[tree])
        for i in range(count):
            rows[i] = i
        pending[0, 0], pending[0, 1], pending[0, 2] = root, 0, count
        waiting = 1
        while waiting:
            waiting -= 1
            node, first, last = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
            if root + left[node] == node:
                for j in range(first, last):
                    row = np.uint64(start + rows[j])
                    for label in range(values.shape[1]):
                        sums[row, label] += values[node, label]
                continue
            column, limit = features[feature[node], start:stop], threshold[node]
            low, high = first, np.uint64(0)
            for j in range(first, last):
                point = rows[j]
                goes_left = np.uint64(column[point] <= limit)
                rows[low], spare[high] = point, point
                low, high = low + goes_left, high + one - goes_left
            for j in range(high):
                rows[low + j] = spare[j]
            if low < last:
                pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = root + right[node], low, last
                waiting += 1
            if low > first:
                pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = root + left[node], first, low
                waiting += 1


@kernel
def _sweep(
    start: int,
    stop: int,
    starts: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
    outputs: int,
    features: np.ndarray,
    result: np.ndarray,
) -> None:
    """Show every node to a whole batch of points: more comparisons than a descent, but all in vector form."""
    classes = result.shape[1]
    batch = np.zeros((len(features), BATCH), np.float32)
    scores, at = np.empty((classes, BATCH), np.float32), np.empty(BATCH, np.uint8)
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        for row in range(len(features)):
            source = features[row, first : first + count]
            for i in range(count):
                batch[row, i] = source[i]
        scores[:] = 0
        for tree in range(len(starts) - 1):
            root = starts[tree]
            at[:] = 0
            for node in range(root, root + (starts[tree + 1] - root) // 2):
                here, low, high = np.uint8(node - root), np.uint8(left[node]), np.uint8(right[node])
                column, limit = feature[node], threshold[node]
                for i in range(BATCH):
                    onward = low if batch[column, i] <= limit else high
                    at[i] = onward if at[i] == here else at[i]
            leaves, label = values[root:, 0], classes - outputs + tree % outputs
            for i in range(BATCH):
                scores[label, i] += leaves[at[i]]
        for i in range(count):
            best, total = scores[0, i], np.float32(0)
            for label in range(classes):
                best = max(best, scores[label, i])
            for label in range(classes):
                scores[label, i] = np.exp(scores[label, i] - best)
                total += scores[label, i]
            for label in range(classes):
                result[first + i, label] = scores[label, i] / total
