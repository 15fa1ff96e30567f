"""What must hold of every functional. A failed check raises an `AssertionError`.

A check returns False where it cannot judge: the function leaves the integrand's domain, or the finite differences or
the quadrature do not settle, as across a kink. Its bound is never wider than a thousandth of what it compares.
"""

import copy
from collections.abc import Callable
from typing import Any

import hypothesis
import sympy as sp
import torch
from torch import Tensor

from extremal.domains import Box, Domain
from extremal.errors import ExtremalError
from extremal.families.family import bubble
from extremal.fields import Field, Formula, Scaled, Stack, Sum, bind
from extremal.functionals import (
    Functional,
    OperatorFunctional,
    PointwiseFunctional,
    SymbolicFunctional,
    require_functional,
)
from extremal.testing.strategies import Example, examples

_STEP = 1e-3
_WIDEST = 1e-3
_ROUNDING = 100 * torch.finfo(torch.float64).eps


def check_functional(
    J: Functional, domain: Domain | None = None, *, family: Any = None, given: Any = None, max_examples: int = 20
) -> None:
    """Run every check on seeded examples, with a float64 copy of `J`. The arguments are those of `examples`."""
    require_functional("J", J)
    J, judged = copy.deepcopy(J).double(), []

    @hypothesis.settings(
        max_examples=max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
    )
    @hypothesis.given(examples(J, domain, family=family, given=given))
    def run(example: Example) -> None:
        if isinstance(J, SymbolicFunctional) and J.breach(J.jet(bind(J.signature, *example))):
            return  # a function of the wrong sign
        if isinstance(J, SymbolicFunctional):
            check_routes(J, *example)
        judged.append((check_gateaux(J, *example), check_hessian(J, *example)))

    run()
    if not judged or not all(map(any, zip(*judged, strict=True))):
        raise ExtremalError(
            "No example could be judged: each left the integrand's domain, or was too rough for finite differences. "
            "Pass a domain and a family that suit the functional."
        )


@torch.no_grad()
def check_routes(J: SymbolicFunctional, f: Any, domain: Domain, given: Any = None, *, rtol: float = 1e-9) -> bool:
    """The symbolic and the autograd functional derivative agree."""
    symbolic, autograd = J.derivative(f, domain, given), J.derivative(f, domain, given, method="autograd")
    integrand = J.integrand(f, domain, given)
    if not integrand.isfinite().all():
        return False
    # Terms that cancel, as a null Lagrangian's do, leave rounding of about the integrand's size over the field's.
    size = symbolic.abs().nan_to_num(0, 0).max()
    floor = integrand.abs().max() / bind(J.signature, f, domain, given).f(domain).abs().max().clamp_min(1e-300)
    message = "The symbolic and the autograd derivative differ.\n{}".format
    torch.testing.assert_close(
        autograd, symbolic, rtol=0, atol=float(rtol * (size + floor)), equal_nan=True, msg=message
    )
    return bool(symbolic.isfinite().all())


@torch.no_grad()
def check_gateaux(J: Functional, f: Any, domain: Domain, given: Any = None, *, rtol: float = 1e-7) -> bool:
    """The integral of the derivative times a variation is the slope of the value. This is the definition.

    The variation is flat at the domain's bounds, and the integrals take Gauss rules of their own.
    """
    base, judged = bind(J.signature, f, domain, given).f, True
    counts = domain.shape if domain.axes else (16,) * domain.dim
    rules: list[Domain] = [Box(domain.bounds, [min(n, 256) + extra for n in counts]) for extra in (0, 3)]
    if not getattr(J, "local", True):  # a kernel's jump leaves an erratic error, on which two rules may agree by chance
        rules = [Box(domain.bounds, [min(n, 256) * k // 6 for n in counts], periodic=domain.wraps) for k in (6, 8, 11)]
    rules = [domain, domain] if isinstance(J, OperatorFunctional) else rules  # its FD is that of the sum on any rule
    for name, variation in zip(J.signature.fields, _variations(J, base, rules[0]), strict=True):
        gaps = []
        for rule in rules:
            slopes, noise = _slope(J.integrand, base, variation, rule, given)
            claimed = (J.derivative(base, rule, given) * variation(rule)).sum(-1)
            if slopes.isfinite().all() and not claimed.isfinite().all():
                raise AssertionError("The derivative is not finite where the integrand and its differences are.")
            gaps.append((slopes - claimed) @ rule.weights)
        size = torch.maximum(claimed.abs(), _WIDEST * slopes.abs()) @ rule.weights
        unsure = 10 * (torch.stack(gaps) - gaps[-1]).abs().amax(0) + noise @ rule.weights
        judged &= _judge(f"The derivative in {name}, against a Gateaux difference,", gaps[-1], size, unsure, rtol)
    return judged


@torch.no_grad()
def check_hessian(J: Functional, f: Any, domain: Domain, given: Any = None, *, rtol: float = 1e-7) -> bool:
    """The Hessian-vector product is the slope of the functional derivative."""
    base = bind(J.signature, f, domain, given).f
    direction = Sum(_variations(J, base, Box(domain.bounds, n=8, periodic=domain.wraps)))
    slopes, noise = _slope(J.derivative, base, direction, domain, given)
    gap = slopes - J.hessian_product(base, direction, domain, given)
    gap, size, noise = (values.abs().flatten(1).amax(1) for values in (gap, slopes, noise))
    # Where the terms cancel, what is left is rounding of about the integrand's size over the field's, squared.
    natural = J.integrand(base, domain, given).abs().amax(1) / base(domain).square().flatten(1).amax(1)
    floor = _ROUNDING / _STEP * natural * direction(domain).abs().flatten(1).amax(1)
    size, noise = size.maximum(2 * floor / _WIDEST), noise + floor
    return _judge("The Hessian-vector product, against a difference of derivatives,", gap, size, noise, rtol)


def _variations(J: Functional, base: Field, domain: Domain) -> list[Field]:
    """For each field, a bump in it alone. Its highest derivative is about as large as the field's size suggests."""
    least = 1 if isinstance(J, PointwiseFunctional) else 3  # another kind may have left its orders unsaid
    order, sizes = max(least, *J.orders.values()), base(domain).abs().amin(1) / 2 + base(domain).abs().amax(1) / 100
    axes, factors = map(sp.Symbol, J.signature.coordinates), torch.diag_embed(sizes.where(sizes > 0, 1) / 8**order)
    # Flat at the seam of a periodic axis too, where an integrand that reads the coordinate has a jump.
    turns = (sp.pi * (axis - a) / (b - a) for axis, (a, b) in zip(axes, domain.bounds, strict=True))
    waves = (sp.sin(turn) ** (2 * order + 2) for turn in turns)
    shape = (
        Formula(sp.Mul(*waves), J.signature.coordinates, "A variation") if any(domain.wraps) else bubble(domain, order)
    )
    return [Stack([Scaled(shape, factor) for factor in row.T]) for row in factors.unbind(1)]


def _slope(function: Callable[..., Tensor], base: Field, direction: Field, *rest: Any) -> tuple[Tensor, Tensor]:
    """A central difference of fourth order, and a bound on its error."""
    steps = _STEP * torch.tensor([1, -1, 2, -2, 4, -4], dtype=torch.float64)
    values = torch.stack([function(Sum([base, Scaled(direction, step)]), *rest) for step in steps]).cpu()
    near, middle, far = ((values[i] - values[i + 1]) / (2 * steps[i]) for i in (0, 2, 4))
    fine, coarse = (4 * near - middle) / 3, (4 * middle - far) / 3
    return fine, 3 * (fine - coarse).abs() + _ROUNDING * values.abs().amax(0) / _STEP * values.diff(dim=0).any(0)


def _judge(what: str, gap: Tensor, size: Tensor, unsure: Tensor, rtol: float) -> bool:
    settled = unsure <= _WIDEST * size  # never true of NaN
    if (settled & ~(gap.abs() <= rtol * size + unsure)).any():
        raise AssertionError(f"{what} is off by {gap.abs()[settled].max():.2e} in {size[settled].max():.2e}.")
    return bool(settled.all())
