"""A dataset from the file on a command line: one that the library wrote, or named arrays of the user's."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import extremal as ex
from extremal.arrays import list_arrays
from extremal.arrays.tables.options import ColumnSelector, TableOptions
from extremal.cli.words import assignments, number
from extremal.data import Samples
from extremal.errors import ExtremalError

_AXES = ("x", "y", "z")
_ROLES = (*_AXES, "t", "points", "weights", "f", "value", "derivative", "integrand", "mask", "output")


def dataset(
    path: str,
    table_options: dict[str, Any],
    arrays: Sequence[str],
    periodic: bool,
    smooth: bool,
    up_to_constant: bool,
    dynamics: str | None,
) -> Any:
    if not arrays:
        if periodic or smooth or up_to_constant or dynamics:
            raise ExtremalError(
                "--periodic, --smooth, --up-to-constant and --dynamics describe arrays of your own. Add --array."
            )
        try:
            data = ex.load(path)
        except ExtremalError as error:
            hint = " For arrays of your own, use --array." * ("did not write" in str(error))
            raise ExtremalError(str(error).replace("use ex.read_array", "use --array") + hint) from None
        if not isinstance(data, Samples):
            raise ExtremalError(f"{path} holds a {type(data).__name__}, and not a dataset.")
        return data
    found, several = dict[str, Any](), False
    for role, text in assignments(arrays, "f=uu:x,t").items():
        if role not in _ROLES and not role.startswith("given."):
            raise ExtremalError(f"{role!r} is not a role. They are {', '.join(_ROLES)}, and given.NAME.")
        name, source_path, layout = _parse_array_reference(text)
        source_path = source_path or path
        selector = _parse_selector(name, source_path, table_options)
        found[role] = ex.read_array(source_path, selector, layout or None, **table_options)
        several |= role == "f" and {"batch", "t"} <= set(re.findall(r"\w+", layout))
        if not layout and found[role].ndim > 1:
            raise ExtremalError(
                f"The array for {role} has the shape {found[role].shape}. Name its axes, as in {role}={text}:batch,x."
            )

    def take(*roles: str) -> dict[str, Any]:
        return {role: found.pop(role) for role in roles if role in found}

    axes, rule = take(*_AXES), take("points", "weights")
    if "f" not in found or bool(axes) == bool(rule) or len(rule) == 1:
        raise ExtremalError("--array needs f, and either the coordinates x, y, z of a grid, or points and weights.")
    domain = ex.Grid(*axes.values(), periodic=periodic) if axes else ex.Quadrature(**rule)
    values, given = found.pop("f"), take(*(role for role in found if role.startswith("given.")))
    given = {
        role.removeprefix("given."): array
        if array.ndim == 1 and len(array) != len(domain)
        else _given(array, values, domain, smooth)
        for role, array in given.items()
    }
    if periodic and rule:
        raise ExtremalError("--periodic needs the coordinates of a grid, in place of points and weights.")
    if "output" in found:
        if given or smooth or up_to_constant or dynamics:
            raise ExtremalError("An operator's data takes no given, --smooth, --up-to-constant or --dynamics.")
        data = ex.OperatorDataset(domain, values, domain, found.pop("output"))
    elif "t" in found or dynamics:
        if not ("t" in found and dynamics):
            raise ExtremalError("A trajectory needs both --array t=NAME and --dynamics.")
        law = dynamics if dynamics.isalpha() else number(dynamics)
        motions, times = values if several else [values], found.pop("t")
        data = sum(
            ex.Dataset.from_trajectory(each, domain, times, dynamics=law, given=given, smooth=smooth)
            for each in motions
        )
    else:
        labels = take("value", "derivative", "integrand", "mask")
        data = ex.Dataset(
            ex.Sampled(values, domain, smooth=smooth), domain, given=given, up_to_constant=up_to_constant, **labels
        )
    if found:
        raise ExtremalError(f"The array for {min(found)} has no use in this kind of data. Leave it out.")
    return data


def _parse_array_reference(text: str) -> tuple[str, str, str]:
    """Split `NAME@FILE:AXES`. A colon or an at sign that is not followed by axes or by a file belongs to the name."""
    reference, colon, axes = text.rpartition(":")
    if not colon or not re.fullmatch(r"[a-z, ]*", axes):
        reference, axes = text, ""
    name, at_sign, path = reference.partition("@")
    return (name, path, axes) if at_sign and (not name or Path(path).suffix) else (reference, "", axes)


def _parse_selector(name: str, path: str, table_options: dict[str, Any]) -> ColumnSelector:
    if match := re.fullmatch(r"(-?\d+)?\.\.(-?\d+)?", name):
        return slice(*(None if bound is None else int(bound) for bound in match.groups()))
    keys = re.split(r",(?![^\[({]*[\])}])", name)  # at commas outside brackets
    if len(keys) > 1 and name not in list_arrays(path, TableOptions(**table_options)):
        return [key.strip() for key in keys]
    return name or None


def _given(array: Any, values: Any, domain: Any, smooth: bool) -> Any:
    if array.ndim == 1 and len(values) == len(domain):
        raise ExtremalError("A given vector could run over the functions or the points. Store it with both axes.")
    return ex.Sampled(array, domain, smooth=smooth)
