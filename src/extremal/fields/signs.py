"""SymPy simplifies under a declared sign, as in `Abs(n) = n`, so a formula is wrong where the sign does not hold."""

import sympy as sp
from torch import Tensor


def sign_breach(atom: sp.Expr, values: Tensor) -> str | None:
    """What is wrong, if a symbol or a function takes values against its declared sign by more than rounding."""
    sign, word = (1, "positive") if atom.is_nonnegative else (-1, "negative")
    if (atom.is_nonnegative or atom.is_nonpositive) and (least := (sign * values).min()) < -1e-10 * values.abs().max():
        return (
            f"{atom} is declared {word}, but reaches {sign * least:.3g}. Drop the assumption, or keep to where it "
            f"holds, as with a {word} family."
        )
    return None
