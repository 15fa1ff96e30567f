"""Convolutions in an integrand."""

from typing import Any, NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.errors import ExtremalError
from extremal.signature import Orders
from extremal.symbolic.expressions import as_expression
from extremal.symbolic.kernels import Kernel


class Convolution(sp.Function):
    """`Convolution(kernel, source)`. Its derivatives stay as they are written."""

    is_number = False
    is_real = True

    def _eval_derivative(self, symbol: sp.Expr) -> None:
        return None

    def _eval_evalf(self, prec: int) -> None:
        return None

    def _sympystr(self, printer: Any) -> str:
        return f"convolve({printer.stringify(self.args, ', ')})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        kernel, source = (rf"\left({printer._print(a)}\right)" if a.is_Add else printer._print(a) for a in self.args)
        return rf"\left({kernel} * {source}\right)" + (f"^{{{exp}}}" if exp else "")


class Convolving(NamedTuple):
    """A derivative of a convolution, taken apart."""

    kernel: sp.Expr
    source: sp.Expr
    orders: Orders


def convolve(kernel: Any, source: Any) -> sp.Expr:
    """The integral of `kernel(x - y) * source(y)` over the domain, for use in an integrand.

    `kernel` is an expression in the coordinates, or a sum of `Gaussian`, `TopHat`, `Shift`, `FourierSymbol` and
    `learned_kernel`. `source` is a field, or an expression in the fields and the given functions.
    """
    kernel, source = as_kernel(kernel), as_expression(source, "The source of a convolution")
    if source.has(Convolution):
        raise ExtremalError("A convolution cannot hold another one. Write the two kernels as one, if they are linear.")
    if source.has(Kernel) or not source.atoms(AppliedUndef):
        raise ExtremalError(f"convolve takes a kernel, then an expression in functions such as u(x); got {source}.")
    return Convolution(kernel, source)


def as_kernel(value: Any) -> sp.Expr:
    kernel = as_expression(value, "A kernel")
    if functions := kernel.atoms(AppliedUndef):
        raise ExtremalError(f"A kernel cannot hold the function {functions.pop()}. The kernel comes first in convolve.")
    return kernel
