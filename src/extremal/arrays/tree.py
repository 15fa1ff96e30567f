"""The contents of a file as a tree of groups and arrays, which are loaded on demand."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from extremal.errors import ExtremalError
from extremal.limits import FLOAT_BYTES, check_memory

MAX_DEPTH = 64
MAX_LISTED_ENTRIES = 1000
_NAMES_IN_MESSAGE = 50
_PATH_TOKEN = re.compile(r"\[[\d, ]+\]|\{[\d, ]+\}|[^/\[{]+|[\[{]")


@dataclass(frozen=True)
class ArrayNode:
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]

    def read(self, name: str) -> np.ndarray:
        check_memory(f"{name}, of shape {self.shape},", math.prod(self.shape) * FLOAT_BYTES, "Store it in parts.")
        return self.load()


@dataclass(frozen=True)
class GroupNode:
    children: Mapping[str, Callable[[], "Node"]]
    cell_shape: tuple[int, ...] = ()
    """The shape of a MATLAB cell or struct array. Its children are then "0", "1", ..., in column-major order."""
    identity: Hashable = None
    """The same for all links to one group, if a file can have several."""


@dataclass(frozen=True)
class OtherNode:
    """Text, an object or a broken link."""

    description: str


type Node = ArrayNode | GroupNode | OtherNode


def create_array_node(shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray]) -> Node:
    """Return the node of a stored array. The fields of a structured array become a group."""
    if dtype.names in (("real", "imag"), ("r", "i")):
        return ArrayNode(shape, np.dtype(complex), lambda: _combine_complex_parts(load()))
    if dtype.names:

        def select_field(name: str) -> Callable[[], Node]:
            return lambda: create_array_node(shape + dtype[name].shape, dtype[name].base, lambda: load()[name])

        return GroupNode({name: select_field(name) for name in dtype.names})
    if dtype.kind not in "biufc":
        return OtherNode("text" if dtype.kind in "SUT" else f"of type {dtype}")
    return ArrayNode(shape, dtype, load)


def _combine_complex_parts(array: np.ndarray) -> np.ndarray:
    real_name, imaginary_name = array.dtype.names or ()
    result = array[real_name].astype(complex)
    result.imag = array[imaginary_name]
    return result


def find_node(root: Node, name: str) -> Node | None:
    """Follow a path such as `run/u`, `cells/0`, `cells[0, 1]`, or in MATLAB's numbering `cells{1}`."""
    if not isinstance(root, GroupNode):
        return None
    if name in root.children:
        return root.children[name]()
    head, separator, rest = name.strip("/").partition("/")
    tokens = [head] if head in root.children else _PATH_TOKEN.findall(head)
    node: Node = root
    for token in tokens:
        if not isinstance(node, GroupNode) or (key := _get_child_key(node, token)) not in node.children:
            return None
        node = node.children[key]()
    return find_node(node, rest) if separator else node


def _get_child_key(group: GroupNode, token: str) -> str:
    if not (group.cell_shape and re.fullmatch(r"[\[{][\d, ]+[\]}]", token)):
        return token
    first_index = 1 if token.startswith("{") else 0
    indices = [int(digits) - first_index for digits in re.findall(r"\d+", token)]
    if len(indices) == 1:
        return str(indices[0])
    try:
        return str(np.ravel_multi_index(indices, group.cell_shape, order="F"))
    except ValueError:
        return token


def list_leaves(root: Node, prefix: str = "") -> dict[str, ArrayNode | OtherNode]:
    """Return the first `MAX_LISTED_ENTRIES` leaves by path. A group with several links appears once."""
    return dict(islice(_walk_leaves(root, prefix, set(), 0), MAX_LISTED_ENTRIES))


def _walk_leaves(
    node: Node, path: str, visited: set[Hashable], depth: int
) -> Iterator[tuple[str, ArrayNode | OtherNode]]:
    if not isinstance(node, GroupNode):
        yield path, node
        return
    if depth > MAX_DEPTH:
        raise ExtremalError(f"Groups or cells are nested deeper than the limit of {MAX_DEPTH} levels")
    if node.identity is not None and node.identity in visited:
        return
    visited.add(node.identity)
    for key, get_child in node.children.items():
        yield from _walk_leaves(get_child(), f"{path}/{key}" if path else key, visited, depth + 1)


def format_names(names: list[str]) -> str:
    suffix = ", ..." if len(names) > _NAMES_IN_MESSAGE else ""
    return ", ".join(names[:_NAMES_IN_MESSAGE]) + suffix if names else "none"
