"""Functionals written in SymPy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import sympy as sp
import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError, require
from extremal.fields import Arguments, Jet
from extremal.fields.signs import sign_breach
from extremal.files import storable
from extremal.functionals.convolved import Convolved
from extremal.functionals.experience import Experience, Lesson, rms
from extremal.functionals.inner import Networks, inner
from extremal.functionals.params import Constants, Params, kernel_weights
from extremal.functionals.pointwise import PointwiseFunctional
from extremal.lowering import Lowered
from extremal.signature import Feature
from extremal.symbolic.display import latex, plain
from extremal.symbolic.expressions import as_expression, name_of
from extremal.symbolic.jumps import warn_of
from extremal.symbolic.lagrangian import Lagrangian, feature_of
from extremal.symbolic.real import merge_powers
from extremal.symbolic.text import parse, read_integrand, to_text
from extremal.symbolic.unknown import NetworkCall

_OBSERVED_POINTS = 2**16


@storable
class SymbolicFunctional(PointwiseFunctional):
    """The integral of a SymPy expression.

    `fields` are the functions to vary, and `given` the ones that are data: each an applied function such as `u(x)`, or
    a sequence of them. The coordinates are their arguments. A given symbol is a number for each function.

    `params` maps every other symbol to a number, and `fit` trains those that are `trainable`, or all if it is True.
    `networks` lists the functions, such as `F` in `u*F(u.diff(x)**2)`, that a network stands for. As a dict, it maps
    each to hidden widths or to a module.
    """

    chunk_points = 2**16
    misfit = 0.0
    """Its relative error on the labels that `distill` made it from."""

    def __init__(
        self,
        integrand: Any,
        fields: Any,
        *,
        given: Any = (),
        params: Mapping[Any, Any] | None = None,
        trainable: Any = (),
        networks: Any = (),
    ) -> None:
        params = {} if params is None else params
        require("params", params, Mapping, "a dict from symbols to numbers")
        declared = set(map(name_of, params))
        free = set(declared if trainable is True else _by_name(trainable))
        if unknown := free - declared:
            raise ExtremalError(f"{min(unknown)} is trainable, so it needs a value to start from in params.")
        learned = kernel_weights(as_expression(integrand, "The integrand"))
        learned = {weight: value for weight, value in learned.items() if weight.name not in declared}
        lagrangian = Lagrangian(integrand, fields, given, [*params, *learned], networks := _by_name(networks))
        constants = Constants(lagrangian.params, free | {weight.name for weight in learned}, lagrangian.expression)
        constants.params.update({**params, **learned})
        convolved = {
            function.name: Convolved(each, lagrangian, constants) for function, each in lagrangian.convolutions.items()
        }
        features = _features(lagrangian, convolved, lagrangian.real)
        super().__init__(lagrangian.signature, tuple(features))
        self.lagrangian, self.constants, self._convolved = lagrangian, constants, convolved
        calls = lagrangian.real.atoms(NetworkCall)
        inputs = {call.args[0].name: len(call.args) // 2 for call in calls}
        self.networks: Any = Networks({name: inner(name, inputs.get(name, 1), each) for name, each in networks.items()})
        self._integrand = self._lower([lagrangian.real], features)
        if self.learns:
            self.experience = Experience(self.signature, self._read_by(*calls))

    @property
    def moving_networks(self) -> set[str]:
        """Those whose inputs a fit changes."""
        trained = [f for f in self.lagrangian.convolutions if self._convolved[f.name].trained]
        moving = (NetworkCall, *self.constants.free_symbols, *trained)
        return {
            call.args[0].name for call in self.lagrangian.real.atoms(NetworkCall) if sp.Tuple(*call.args).has(*moving)
        }

    def _read_by(self, *expressions: sp.Expr) -> tuple[Feature, ...]:
        features = _features(self.lagrangian, self._convolved, *expressions)
        hidden = {atom: sp.Dummy() for atom in features.values()}  # so that u(x) does not count as holding x
        read = sp.Tuple(*expressions).xreplace(hidden).free_symbols
        return tuple(feature for feature, atom in features.items() if hidden[atom] in read)

    @property
    def placed(self) -> bool:
        return any(feature.name in self.signature.coordinates for feature in self._read_by(self.lagrangian.real))

    @property
    def learns(self) -> bool:
        """Whether it has anything to train."""
        return bool(self.constants.free_symbols or self.lagrangian.networks)

    def observe(self, lesson: Lesson) -> None:
        """Take note of training data. A network that has seen none takes its scaling from it."""
        size = rms(lesson.level) if lesson.level is not None else None
        if size is None:
            size = rms(lesson.labels["derivative"]) * lesson.table[self.channels[0]].std(correction=0)
        for name, network in self.networks.items():
            if lesson.again and name in self.moving_networks:
                network.seen.copy_(torch.tensor([torch.inf, -torch.inf]))
            for chunk in _shuffled(lesson.table, self.features):
                network.observe(partial(self.integrand_at, chunk), size)
        self.experience.widen(lesson)

    @classmethod
    def from_text(
        cls,
        text: str,
        fields: Any = "u",
        *,
        coordinates: Any = "x",
        given: Any = (),
        params: Any = None,
        trainable: Any = (),
        networks: Any = (),
    ) -> "SymbolicFunctional":
        """A functional from a text such as `(u_x^2 + u_y^2)/2 - s*u`. Names come as "x, y" or as a sequence."""
        integrand, varied, known = read_integrand(text, fields, coordinates, given, params, _by_name(networks))
        return cls(integrand, varied, given=known, params=params, trainable=trainable, networks=networks)

    @property
    def text(self) -> str:
        """The integrand in the form that `from_text` reads."""
        return to_text(self.expression, self.lagrangian.declared)

    @property
    def fields(self) -> tuple[sp.Expr, ...]:
        """The functions that vary, as SymPy objects."""
        return self.lagrangian.fields

    @property
    def given(self) -> tuple[sp.Expr, ...]:
        """Those that are data."""
        return self.lagrangian.given

    @property
    def expression(self) -> sp.Expr:
        """The integrand as it was written, with its parameters as symbols."""
        return self.lagrangian.expression

    @property
    def params(self) -> Params:
        """The parameters' values. `J.params[k] = 2.0` changes one, with no new derivation."""
        return self.constants.params

    @params.setter
    def params(self, values: Mapping[Any, Any]) -> None:
        require("params", values, Mapping, "a dict from symbols to numbers")
        self.params.update(values)

    def euler_lagrange(self) -> dict[sp.Expr, sp.Expr]:
        """The functional derivative of each field. It holds a `DiracDelta` where a kink or a jump leaves one."""
        return self.lagrangian.euler_lagrange()

    def boundary_terms(self, normal: Sequence[Any] | None = None) -> dict[sp.Expr, sp.Expr]:
        """What multiplies the variation of each field, and of its derivatives, in the boundary integral of δJ.

        `normal` is the outward unit normal, by default the symbols n_x, n_y, ... On an interval it is 1 by default, so
        that the terms are to be taken at the right end minus the left.
        """
        return self.lagrangian.boundary_terms(normal)

    def natural_conditions(self, coordinate: Any = None) -> dict[sp.Expr, sp.Expr]:
        """On a face where `coordinate` is constant, the expression that is zero at an extremal if its key is free."""
        return self.lagrangian.natural_conditions(coordinate)

    def density(self, *values: Tensor) -> Tensor:
        return self._call(self._integrand, values)[0]

    def derivative(
        self, f: Any, domain: Domain, given: Any = None, *, method: Literal["symbolic", "autograd"] = "symbolic"
    ) -> Tensor:
        """The functional derivative, `(batch, points, fields)`, by either of two independent routes."""
        if method not in ("symbolic", "autograd"):
            raise ExtremalError(f"method must be 'symbolic' or 'autograd'; got {method!r}.")
        for delta in self.lagrangian.deltas_at(tuple(self.params.values())) if any(self.lagrangian.deltas) else ():
            warn_of(delta, "The functional derivative")
        route = self.expressions if method == "symbolic" else super().expressions
        return self._map(lambda jet: self.assemble(jet, route(jet)), f, domain, given)

    @cached_property
    def _derivative(self) -> tuple[tuple[Feature, ...], Lowered]:
        expressions = dict(zip((c.name for c in self.lagrangian.channels), self.lagrangian.derivatives, strict=True))
        features = _features(self.lagrangian, self._convolved, *expressions.values())
        return tuple(features), self._lower([expressions[channel.name] for channel in self.channels], features)

    def expressions(self, jet: Mapping[Feature, Tensor]) -> Sequence[Tensor]:
        features, function = self._derivative
        return self._call(function, [jet[feature] for feature in features])

    @cached_property
    def _slopes(self) -> Lowered:
        features = _features(self.lagrangian, self._convolved, real := self.lagrangian.real)
        return self._lower([real, *(merge_powers(real.diff(features[each])) for each in self.varied)], features)

    def slopes(self, jet: Mapping[Feature, Tensor]) -> list[Tensor]:
        return super().slopes(jet) if self.learns else self._call(self._slopes, [jet[f] for f in self.features])

    def _lower(self, expressions: Sequence[sp.Expr], features: Mapping[Feature, sp.Expr]) -> Lowered:
        fixed = self.constants.fixed_symbols + self.lagrangian.networks
        return Lowered(expressions, [*features.values(), *self.constants.free_symbols], fixed)

    def _call(self, function: Lowered, values: Sequence[Tensor]) -> list[Tensor]:
        """Always in float64: a formula's intermediate terms, such as `hbar**2`, readily leave the range of float32."""
        like, others = values[0], list[Any]()
        if self.lagrangian.params:
            others += [
                *(value.expand(like.shape) for value in self.constants.free_values()),
                *self.constants.fixed.unbind(),
            ]
        if self.lagrangian.networks:
            others += [network.partial for network in self.networks.values()]
        if like.dtype == torch.float64:
            return function(*values, *others)
        return [result.to(like.dtype) for result in function(*(v.double() for v in values), *others)]

    def check(self, jet: Jet) -> None:
        if (self.given or self.lagrangian.signed) and (breach := self.breach(jet)):
            raise ExtremalError(breach)

    def doubt(self, arguments: Arguments) -> str | None:
        jet = self.jet(arguments)
        doubts = (network.doubt(name, lambda: self.integrand_at(jet)) for name, network in self.networks.items())
        return self.breach(jet) or next(filter(None, doubts), None) or super().doubt(arguments)

    def breach(self, jet: Jet) -> str | None:
        """What is wrong, if a function or a coordinate is not as it was declared."""
        for name in (each.name for each in self.given if each.is_Symbol):
            if ((values := jet[Feature(name, (0,) * self.signature.dim)]) != values[..., :1]).any():
                return (
                    f"{name} is a number for each function, but it varies. Declare it as a function of the coordinates."
                )
        signed = self.lagrangian.signed
        return next(filter(None, (sign_breach(atom, jet[feature_of(atom, self.signature)]) for atom in signed)), None)

    def __repr__(self) -> str:
        return plain(self.lagrangian, self.params) + f", to within {self.misfit:.1%}" * (self.misfit >= 1e-3)

    def _repr_latex_(self) -> str:
        return latex(self.lagrangian, self.params)

    def recipe(self) -> dict[str, Any]:
        """Trainable constants are weights, so their values are in the `state_dict`, and here they are one."""
        parse(self.text, self.lagrangian.declared)  # what would not load again must not pass for saved
        return {
            "integrand": self.text,
            "fields": self.fields,
            "given": self.given,
            "params": dict(self.params) | {s: -1 if s.is_nonpositive else 1 for s in self.constants.free_symbols},
            "trainable": [symbol.name for symbol in self.constants.free_symbols],
            "networks": dict(self.networks),
        }

    @classmethod
    def from_recipe(cls, integrand: str, fields: Any, **options: Any) -> "SymbolicFunctional":
        declared = [*fields, *options["given"], *options["params"], *map(sp.Function, options["networks"])]
        return cls(parse(integrand, declared), fields, **options)


def _shuffled(table: Mapping[Feature, Tensor], features: Sequence[Feature]) -> Iterator[dict[Feature, Tensor]]:
    """Parts of a table, each of which is a fair sample of it."""
    order = torch.randperm(len(table[features[0]]), generator=torch.Generator().manual_seed(0))
    return ({feature: table[feature][index] for feature in features} for index in order.split(_OBSERVED_POINTS))


def _by_name(items: Any) -> dict[str, Any]:
    """A user's dict, or one or several of its keys alone."""
    if not isinstance(items, Mapping):
        items = dict.fromkeys(items if isinstance(items, list | tuple | set) else [items] if items else [])
    return {name_of(key): value for key, value in items.items()}


def _features(lagrangian: Lagrangian, convolved: Mapping[str, Convolved], *expressions: sp.Expr) -> dict[Feature, Any]:
    return {f._replace(source=convolved.get(f.name)): atom for f, atom in lagrangian.features(*expressions).items()}
