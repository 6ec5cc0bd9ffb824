"""Conversion of linked nodes to `Trees`, for learners that have their own growth algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import argmax_with_tolerance
from matai.base.errors import MataiError, ModelFileError
from matai.columns.schema import Schema
from matai.trees.structure import NONE, Trees


@dataclass(frozen=True, eq=False)
class Leaf:
    """A leaf of a tree, for `build_tree`.

    `value` is the class fractions or class weights, or the predicted number in regression. `weight`
    is the total weight of the leaf's training rows.
    """

    value: ArrayLike
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Split:
    """An internal node that splits on `features[attribute]`, for `build_tree`.

    With `threshold`, values up to and including it go to the first of two `children`. With
    `labels`, those category codes go to the first. With neither, there is one child per declared
    category. A row with a missing value goes to every child, in proportion to the child's weight.
    """

    attribute: int
    children: Sequence[Leaf | Split]
    threshold: float | None = None
    labels: Sequence[int] | None = None


def build_tree(root: Leaf | Split, schema: Schema) -> Trees:
    """Return the `Split` and `Leaf` nodes under `root` as `Trees`, validated for `schema`."""
    nodes = [root]
    first_children = []
    for node in nodes:
        first_children.append(len(nodes))
        if isinstance(node, Split):
            nodes += node.children
    node_count = len(nodes)
    attribute, route, child, missing = np.full((4, node_count), NONE, np.int32)
    branches = np.zeros(node_count, np.int32)
    threshold = np.zeros(node_count)
    weight = np.zeros(node_count)
    value = np.zeros((node_count, schema.output_count))
    routes: list[int] = []
    for index, node in reversed(list(enumerate(nodes))):
        if isinstance(node, Leaf):
            weight[index] = node.weight
            value[index] = node.value
            if schema.classes:
                value[index] = (
                    value[index] / value[index].sum()
                    if value[index].any()
                    else 1 / schema.output_count
                )
            continue
        attribute[index] = node.attribute
        child[index] = first_children[index]
        branches[index] = len(node.children)
        children = slice(first_children[index], first_children[index] + len(node.children))
        weight[index] = weight[children].sum()
        value[index] = np.average(
            value[children], axis=0, weights=weight[children] if weight[index] else None
        )
        if node.threshold is not None:
            threshold[index] = node.threshold
        else:
            codes = range(len(node.children)) if node.labels is None else sorted(node.labels)
            route[index] = len(routes)
            routes += [len(codes), NONE if node.labels is None else 1, *codes]
    tree = Trees(
        attribute=attribute,
        route=route,
        child=child,
        branches=branches,
        missing=missing,
        label=argmax_with_tolerance(value),
        threshold=threshold,
        weight=weight,
        value=value,
        routes=np.array(routes, np.int32),
        roots=np.zeros(1, np.int32),
    )
    try:
        tree.check(schema)
    except ModelFileError as error:
        raise MataiError(
            f"The tree is malformed: {error}. Give each split two or more children, a threshold "
            "if its feature is numeric, and none if it is categorical."
        ) from None
    return tree
