"""`sympy.lambdify`, with the steps around it that make the result right in torch."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import sympy as sp
import torch
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import Boolean
from torch import Tensor

from extremal.errors import ExtremalError
from extremal.lowering.functions import FUNCTIONS
from extremal.lowering.printer import TorchPrinter
from extremal.lowering.special import SPECIAL, Special
from extremal.symbolic.real import to_real, to_standard

_STRUCTURE = (sp.Add, sp.Mul, sp.Pow, sp.Piecewise, ExprCondPair, Boolean)


class Lowered:
    """Expressions that have been through `to_real`, as one function of tensors that broadcast together.

    An argument may be a symbol, an applied function or a derivative. Each result is a tensor that broadcasts against
    the arguments; a constant takes the shape of the first.
    """

    def __init__(
        self, expressions: Sequence[sp.Expr], arguments: Sequence[sp.Expr], constants: Sequence[sp.Symbol] = ()
    ) -> None:
        """`constants` are further arguments: networks, or single numbers, as a Bessel function's order must be."""
        self._source = (tuple(expressions), tuple(arguments), tuple(constants))
        self._function = _build(*self._source)

    def __call__(self, *values: Any) -> list[Tensor]:
        like, results = values[0], self._function(*values)
        for n, result in enumerate(results):
            if not (isinstance(result, Tensor) and result.ndim and result.dtype == like.dtype):
                result = torch.as_tensor(result, dtype=like.dtype, device=like.device)
                results[n] = result if result.ndim else result.expand(like.shape)
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return Lowered, self._source


@lru_cache(maxsize=256)
def _build(
    expressions: tuple[sp.Expr, ...], arguments: tuple[sp.Expr, ...], constants: tuple[sp.Symbol, ...]
) -> Callable[..., list]:
    _check_supported(expressions, arguments + constants, constants)
    # Users' names never reach the source, so they cannot shadow or inject anything.
    renaming = {argument: sp.Symbol(f"argument{i}") for i, argument in enumerate(arguments + constants)}
    return _lambdify([expression.xreplace(renaming) for expression in expressions], list(renaming.values()))


def _check_supported(
    expressions: Sequence[sp.Basic], arguments: tuple[sp.Expr, ...], constants: tuple[sp.Symbol, ...]
) -> None:
    pending, seen = list(expressions), set(arguments)
    while pending:
        node = pending.pop()
        if node in seen or (isinstance(node, sp.Expr) and node.is_number):
            continue
        seen.add(node)
        if type(node) in SPECIAL:
            orders = node.args[: SPECIAL[type(node)][0]]
            if any(order.free_symbols - set(constants) for order in orders):
                raise ExtremalError(
                    f"In {to_standard(node)}, only the last argument may vary. An order is a fixed parameter."
                )
        elif type(node) not in FUNCTIONS and not isinstance(node, _STRUCTURE):
            raise ExtremalError(
                f"{to_standard(node)} has no differentiable torch version. Rewrite it in other functions."
            )
        pending.extend(node.args)


def _lambdify(expressions: list[sp.Basic], symbols: list[sp.Symbol]) -> Callable[..., list]:
    printer = TorchPrinter()
    replacements: dict[sp.Basic, sp.Basic] = {}
    pending, seen = list(expressions), set()
    while pending:
        node = pending.pop()
        if node in seen or node.is_Number:
            continue
        seen.add(node)
        if isinstance(node, sp.Expr) and node.is_number:
            replacements[node] = _fold(node)
        elif isinstance(node, sp.Piecewise):
            used = [symbol for symbol in symbols if node.has(symbol)]
            replacements[node] = sp.Function(printer.bind(_piecewise(node, used)))(*used)
        else:
            if type(node) in SPECIAL:
                printer.namespace[type(node).__name__] = partial(_apply_special, type(node))
            pending.extend(node.args)
    prepared = [expression.xreplace(replacements) for expression in expressions]
    function = sp.lambdify(symbols, prepared, [{}], printer, use_imps=False, cse=True, docstring_limit=0)
    function.__globals__.update(printer.namespace)
    return function


def _apply_special(function: type, *arguments: Tensor | float) -> Tensor:
    reference = next(argument for argument in reversed(arguments) if isinstance(argument, Tensor))
    tensors = [torch.as_tensor(argument, dtype=reference.dtype, device=reference.device) for argument in arguments]
    order_count = SPECIAL[function][0]
    variables = torch.broadcast_tensors(*tensors[order_count:])
    derivative = partial(_lower_special_derivative, function, len(arguments))
    return Special.apply(function, derivative, *tensors[:order_count], *variables)


@cache
def _lower_special_derivative(function: type, argument_count: int, index: int) -> Callable[..., list[Tensor]]:
    symbols = sp.symbols(f"a:{argument_count}")
    order_count = SPECIAL[function][0]
    derivative = Lowered([to_real(function(*symbols).fdiff(index + 1))], symbols[order_count:], symbols[:order_count])
    return lambda *arguments: derivative(*arguments[order_count:], *arguments[:order_count])


def _fold(constant: sp.Expr) -> sp.Expr:
    """A constant such as `sqrt(2)` as a number, since torch's functions take only tensors."""
    number = constant.evalf(20)
    if not number.is_Number:
        raise ExtremalError(f"The constant {constant} is not a real number. Rewrite the expression without it.")
    return number


def _piecewise(node: sp.Piecewise, symbols: list[sp.Symbol]) -> Callable[..., Tensor]:
    """Lower each branch on its own, so that no gradient reaches it from points where it is not taken.

    `torch.where` on the results alone would turn the 0/0 of an unused branch into a NaN gradient.
    """
    conditions = _lambdify([sp.to_nnf(condition, simplify=False) for _, condition in node.args], symbols)
    branches = [_lambdify([branch], symbols) for branch, _ in node.args]

    def evaluate(*values: Tensor) -> Tensor:
        tensors = [value for value in values if isinstance(value, Tensor)]  # the others are networks
        result = torch.full_like(tensors[0], torch.nan)
        undecided = ~torch.stack(torch.broadcast_tensors(*tensors)).isnan().any(0)
        for condition, branch in zip(conditions(*values), branches, strict=True):
            taken = undecided & condition
            gate = torch.is_grad_enabled()
            gated = (torch.where(taken, v, v.detach()) if gate and isinstance(v, Tensor) else v for v in values)
            result = torch.where(taken, branch(*gated)[0], result)
            undecided = undecided & ~taken
        return result

    return evaluate
