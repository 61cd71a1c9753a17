"""Disjoint sets, in an array that holds each node's parent. A set's root is its first node."""

import numpy as np

from urbanbench.benchmark.system.threads import kernel


@kernel
def find(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def union(parents: np.ndarray, first: int, second: int) -> None:
    first = find(parents, first)
    second = find(parents, second)
    parents[max(first, second)] = min(first, second)


@kernel
def number_sets(parents: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """From 1; 0 for a set whose root is not counted. A parent comes before its children, and so has its number."""
    numbers = np.zeros(len(parents), np.int32)
    count = 0
    for node in range(len(parents)):
        if parents[node] != node:
            numbers[node] = numbers[parents[node]]
        elif is_counted[node]:
            count += 1
            numbers[node] = count
    return numbers
