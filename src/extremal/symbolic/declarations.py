"""Every name in an integrand is declared once, and means one thing."""

from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.errors import ExtremalError

Atoms = tuple[sp.Expr, ...]


def read_functions(value: Any, role: str) -> Atoms:
    """A user's fields or given functions. A given one may also be a symbol: a number for each function."""
    value = () if value is None and role == "given" else value
    functions = tuple(value) if isinstance(value, list | tuple | sp.Tuple | sp.MatrixBase) else (value,)
    for function in functions:
        applied = isinstance(function, AppliedUndef) and function.args and all(a.is_Symbol for a in function.args)
        if not (applied or (role == "given" and isinstance(function, sp.Symbol))):
            raise ExtremalError(
                f"{role} takes functions applied to their coordinates, such as sp.Function('u')(x); got {function!r}."
            )
    return functions


def check_names(expression: sp.Expr, coordinates: Atoms, functions: Atoms, constants: Atoms) -> None:
    declared = (*coordinates, *functions, *constants)
    used = sp.Tuple(expression, *functions)
    seen: dict[str, sp.Expr] = {}
    for atom in sp.ordered(used.free_symbols | used.atoms(AppliedUndef) | set(constants)):
        other = seen.setdefault(atom.name, atom)
        if other != atom and other.func == atom.func and not atom.is_Symbol and str(other) != str(atom):
            raise ExtremalError(
                f"The integrand must be local, so it cannot hold both {other} and {atom}. For a value elsewhere, use "
                "ex.convolve with ex.Shift."
            )
        if other != atom:
            both = f"{other} and {atom}" if str(other) != str(atom) else f"{_spell(other)} and {_spell(atom)}"
            raise ExtremalError(f"{both} share the name {atom.name!r}. Use one of them throughout, or rename one.")
    for function in functions:
        if function.args not in (coordinates, ()):
            wanted = function.func(*coordinates)
            raise ExtremalError(f"{function} and {functions[0]} have different arguments. Write {wanted}.")
    for atom in seen.values():
        if declared.count(atom) > 1:
            raise ExtremalError(f"{atom} is declared twice among the coordinates, fields, given and params.")
        if atom not in declared and atom.is_Symbol:
            raise ExtremalError(f"Unknown symbol {atom} in the integrand. Give it a value: params={{{atom}: ...}}.")
        if atom not in declared:
            raise ExtremalError(f"Unknown function {atom} in the integrand. List it in fields, given or networks.")


def _spell(atom: sp.Expr) -> str:
    """An atom with its assumptions, which is all that tells two namesakes apart."""
    if atom.is_Symbol:
        return sp.srepr(atom)
    options = "".join(f", {key}={value}" for key, value in atom.func._kwargs.items())
    return f"Function({atom.name!r}{options})({', '.join(map(sp.srepr, atom.args))})"
