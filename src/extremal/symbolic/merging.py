"""One integrand from several that were written apart, and so may have different objects under one name."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from extremal.errors import ExtremalError
from extremal.signature import Signature
from extremal.symbolic.lagrangian import Lagrangian


def merge(terms: Sequence[tuple[Any, Lagrangian, Mapping[sp.Symbol, float]]], signature: Signature) -> dict[str, Any]:
    """The integrand, fields, given and params of a weighted sum."""
    parts = [part for _, part, _ in terms]
    declared = [part.coordinates + part.params + part.fields + part.given for part in parts]
    atoms = _agree([atom if atom.is_Symbol else atom.func for group in declared for atom in group])
    coordinates = [atoms[name] for name in signature.coordinates]
    atoms |= {name: kind(*coordinates) for name, kind in atoms.items() if not isinstance(kind, sp.Symbol)}

    integrand = sp.S.Zero
    params: dict[sp.Symbol, float] = {}
    for (weight, part, values), group in zip(terms, declared, strict=True):
        renaming = {atom: atoms[atom.name] for atom in group}
        # Replacing a name by itself would rebuild the expression, and evaluate what was built with evaluate=False.
        changed_names = {old: new for old, new in renaming.items() if old != new}
        integrand += weight * part.expression.xreplace(changed_names)
        for symbol, value in values.items():
            if params.setdefault(renaming[symbol], value) != value:
                raise ExtremalError(f"The parameter {symbol} has a different value in each functional. Rename one.")
    fields, given = ([atoms[name] for name in names] for names in (signature.fields, signature.given))
    return {"integrand": integrand, "fields": fields, "given": given, "params": params}


def _agree(items: list[Any]) -> dict[str, Any]:
    """The strictest of each name, since SymPy may have simplified one term under its assumptions."""

    def facts(item: Any) -> set[tuple[str, bool]]:
        return set((item.assumptions0 if isinstance(item, sp.Symbol) else item.default_assumptions).items())

    chosen: dict[str, Any] = {}
    for item in sorted(items, key=lambda item: -len(facts(item))):
        first = chosen.setdefault(item.name, item)
        if isinstance(item, sp.Symbol) != isinstance(first, sp.Symbol):
            raise ExtremalError(f"A symbol and a function share the name {item.name!r}. Rename one.")
        if not facts(item) <= facts(first):
            raise ExtremalError(f"{item.name} has different assumptions in each functional. Declare it alike in both.")
    return chosen
