"""What every functional promises."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import sympy as sp
import torch
from torch import Tensor, nn

from extremal.domains import Domain
from extremal.errors import ExtremalError, real_number, require
from extremal.fields import Arguments, Scaled, Sum, as_field, bind, bind_each
from extremal.functionals.experience import LESSONS, Experience
from extremal.networks import pushforward
from extremal.signature import Feature, Signature, require_signature

if TYPE_CHECKING:
    from extremal.functionals.on_domain import OnDomain


class Functional(nn.Module, ABC):
    """A map from functions to numbers, `J(f, domain, given)`.

    `f` is a field object, a solution or a SymPy expression, or for several fields a sequence of those. `given` maps
    each given function, or its name, to the same. Results have the functional's dtype and device.
    """

    def __init__(self, signature: Signature) -> None:
        super().__init__()
        require_signature(signature)
        self.signature = signature
        self.register_buffer("_like", torch.empty(0, dtype=torch.float64), persistent=False)

    @property
    def dtype(self) -> torch.dtype:
        return self._buffers["_like"].dtype  # type: ignore[union-attr]

    @property
    def device(self) -> torch.device:
        return self._buffers["_like"].device  # type: ignore[union-attr]

    @property
    def orders(self) -> dict[str, int]:
        """The order of the highest derivative that the integrand reads, for each field. Override it if not 1."""
        return dict.fromkeys(self.signature.fields, 1)

    def forward(self, f: Any, domain: Any, given: Any = None) -> Tensor:
        """The value, `(batch,)`. `domain` may be a list with one for each function."""
        if isinstance(domain, list | tuple):
            return torch.cat([self(*each) for each in bind_each(self.signature, f, domain, given)])
        integrand = self.integrand(f, domain, given)
        return integrand @ domain.weights.to(integrand)

    @abstractmethod
    def integrand(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        """The integrand, `(batch, points)`."""

    @abstractmethod
    def derivative(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        """The functional derivative, `(batch, points, fields)`."""

    def hessian_product(self, f: Any, direction: Any, domain: Domain, given: Any = None) -> Tensor:
        """The second variation: how the functional derivative changes as `f` moves along `direction`.

        The result is `(batch, points, fields)`, and `direction` is of the same kind as `f`.
        """
        arguments = bind(self.signature, f, domain, given)
        along = as_field(direction, self.signature.coordinates, "direction")
        if along.channels != arguments.f.channels:
            raise ExtremalError(f"direction needs a component for each of {', '.join(self.signature.fields)}.")
        ends = (field.select(slice(1))(domain) for field in (arguments.f, along, *arguments.given.values()))
        graph = torch.is_grad_enabled() and any(source.requires_grad for source in (*ends, *self.parameters()))
        products: list[Tensor] = []
        with torch.inference_mode(False), torch.enable_grad():
            step = torch.zeros((), dtype=torch.float64, requires_grad=True)
            for _, part in replace(arguments, f=Sum([arguments.f, Scaled(along, step)])).chunks(2**13):
                derivative = self.derivative(part.f, domain, part.given)
                products.append(pushforward(derivative, step, create_graph=graph)(torch.ones_like(step)))
        return torch.cat(products) if graph else torch.cat(products).detach()

    def on(self, domain: Domain, given: Any = None) -> "OnDomain":
        """The functional as a function of one array of values at the domain's points, for a solver of your own.

        `j = J.on(domain)` gives the value as `j(values)` and the FD as `j.derivative(values)`: as tensors for a tensor,
        and otherwise in NumPy. It follows changes to J's parameters and weights.
        """
        from extremal.functionals.on_domain import OnDomain  # it builds on subclasses of Functional

        return OnDomain(self, domain, given)

    def __add__(self, other: Any) -> "Functional":
        if isinstance(other, int) and other == 0:  # where `sum` starts
            return self
        return _combine([(1, self), (1, other)]) if isinstance(other, Functional) else NotImplemented

    def __sub__(self, other: Any) -> "Functional":
        return _combine([(1, self), (-1, other)]) if isinstance(other, Functional) else NotImplemented

    def __mul__(self, factor: Any) -> "Functional":
        return _combine([(_constant(factor), self)])

    def __truediv__(self, divisor: Any) -> "Functional":
        if _constant(divisor).is_zero:
            raise ExtremalError("A functional cannot be divided by zero.")
        return self * (1 / _constant(divisor))

    def __neg__(self) -> "Functional":
        return self * -1

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # so that a NumPy number on the left defers to us

    @property
    def ranges(self) -> dict[Feature, tuple[float, float]]:
        """The least and greatest value that a search may give each feature, where the functional knows of limits."""
        common: dict[Feature, tuple[float, float]] = {}
        for experience in self.experiences:
            for feature, (low, high) in experience.ranges.items():
                before = common.get(feature, (low, high))
                common[feature] = max(low, before[0]), min(high, before[1])
        return common

    @property
    def resolution(self) -> int | None:
        """How many polynomials on an axis a search may use by default, if finer detail would escape the functional."""
        return None

    def doubt(self, arguments: Arguments) -> str | None:
        """Why a minimum at these arguments is not to be trusted, if the functional knows a reason."""
        return next(filter(None, (each.doubt(arguments) for each in self.experiences)), None)

    @property
    def learners(self) -> list[Any]:
        """Its parts that take note of training data. Each has an `experience`, and can `observe` a lesson."""
        return [module for module in self.modules() if isinstance(getattr(module, "experience", None), Experience)]

    @property
    def experiences(self) -> list[Experience]:
        """What each of its learned parts has been taught."""
        return [each.experience for each in self.learners if not each.experience.blank]

    @property
    def trained_on(self) -> tuple[str, ...]:
        """The labels that any fit has trained it on."""
        return tuple(name for name in LESSONS if any(name in each.labels for each in self.experiences))


def _constant(factor: Any) -> sp.Expr:
    """SymPy's own numbers stay exact, so that half of a formula has 1/2 in it."""
    if isinstance(factor, Tensor) and factor.requires_grad:
        raise ExtremalError("A factor is a fixed number, so this tensor would not be trained. Multiply the results.")
    number = real_number("The factor of a functional", factor)
    return sp.sympify(factor if isinstance(factor, int | sp.Expr) else number)


def _combine(terms: list[tuple[Any, Functional]]) -> Functional:
    from extremal.functionals.algebra import combine  # it builds subclasses of Functional

    return combine(terms)


def require_functional(name: str, value: Any) -> None:
    require(name, value, Functional, "a functional, such as an ex.SymbolicFunctional or an ex.NIF")
