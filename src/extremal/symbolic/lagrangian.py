"""An integrand together with what its symbols mean."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.errors import ExtremalError
from extremal.signature import Feature, Signature
from extremal.symbolic.boundary import boundary_terms, natural_conditions
from extremal.symbolic.convolution import Convolution, Convolving
from extremal.symbolic.declarations import check_names, read_functions
from extremal.symbolic.euler import euler_operator
from extremal.symbolic.expressions import as_expression, name_of
from extremal.symbolic.jumps import Delta, deltas, jump_in, warn_of
from extremal.symbolic.kernels import Kernel, mirrored
from extremal.symbolic.real import merge_powers, to_real, to_standard
from extremal.symbolic.text import to_text
from extremal.symbolic.unknown import NetworkCall


class Lagrangian:
    """A checked integrand. `expression` is as the user wrote it, and `real` is the form that we compute with.

    In `real`, each given scalar and each of the `convolutions` is a function of the coordinates. `channels` holds the
    fields, then the convolutions that vary with them.
    """

    def __init__(
        self, integrand: Any, fields: Any, given: Any = (), params: Iterable[Any] = (), networks: Iterable[str] = ()
    ) -> None:
        self.expression = as_expression(integrand, "The integrand")
        self.fields, self.given = read_functions(fields, "fields"), read_functions(given, "given")
        if not self.fields:
            raise ExtremalError("fields is empty. Pass the function to vary, such as u = sp.Function('u')(x).")
        self.coordinates: tuple[sp.Symbol, ...] = self.fields[0].args
        by_name = {symbol.name: symbol for symbol in self.expression.free_symbols}
        self.params = tuple(
            key if isinstance(key, sp.Symbol) else by_name.get(name_of(key), sp.Symbol(name_of(key))) for key in params
        )
        self.networks = tuple(map(sp.Symbol, networks))
        plain = self._with_networks(self.expression)
        check_names(plain, self.coordinates, self.fields + self.given, self.params + self.networks)
        self.signature = Signature(*(tuple(map(name_of, g)) for g in (self.coordinates, self.fields, self.given)))
        self._scalars = {s: sp.Function(s.name, **s.assumptions0)(*self.coordinates) for s in self.given if s.is_Symbol}
        nodes = {node: sp.Function(str(node))(*self.coordinates) for node in sp.ordered(plain.atoms(Convolution))}
        self._written = {stand_in: written for written, stand_in in (nodes | self._scalars).items()}
        plain = plain.xreplace(nodes | self._scalars)
        self.real = to_real(plain)
        self._check_terms(plain)
        self.convolutions = {function: self._read(node, function) for node, function in nodes.items()}
        # A convolution varies at the boundary too, so its derivatives are not integrated by parts. Each stands alone.
        for term in sp.ordered(term for term in self.real.atoms(sp.Derivative) if term.expr in self.convolutions):
            written = term.xreplace(self._written)
            function = sp.Function(str(written))(*self.coordinates)
            self.convolutions[function], self._written[function] = self._read(written.expr, term), written
            self.real = self.real.xreplace({term: function} | {d: d for d in self.real.atoms(sp.Derivative) - {term}})
        varied = (c for c, each in self.convolutions.items() if each.source.has(*self.fields) and self.real.has(c))
        self.channels = self.fields + tuple(varied)
        self._deltas_at: dict[tuple[float, ...], list[Delta]] = {}

    @property
    def declared(self) -> tuple[Any, ...]:
        """What its text form may name."""
        return self.fields + self.given + self.params + tuple(sp.Function(name.name) for name in self.networks)

    @cached_property
    def readable(self) -> str:
        """The text form, or SymPy's own where there is none, as for a finite Sum."""
        try:
            return to_text(self.expression, self.declared)
        except ExtremalError:
            return str(self.expression)

    @cached_property
    def signed(self) -> tuple[sp.Expr, ...]:
        """The coordinates and functions whose sign is declared."""
        atoms = sp.Tuple(*self.coordinates, *self.fields, *self.given).xreplace(self._scalars)
        return tuple(atom for atom in atoms if atom.is_nonnegative or atom.is_nonpositive)

    @cached_property
    def derivatives(self) -> tuple[sp.Expr, ...]:
        """The Euler-Lagrange expression of each channel, away from kinks and jumps."""
        return tuple(euler_operator(self.real, channel) for channel in self.channels)

    @cached_property
    def deltas(self) -> tuple[tuple[Delta, ...], ...]:
        """What kinks and jumps add to those."""
        return tuple(tuple(deltas(self.real, channel)) for channel in self.channels)

    def deltas_at(self, values: tuple[float, ...]) -> list[Delta]:
        """The deltas that remain at these values of the parameters: `Abs(u')**p` has one only for p up to 1."""
        if values not in self._deltas_at:
            params = dict(zip(self.params, map(sp.Float, values), strict=True))
            self._deltas_at[values] = [d for d in chain(*self.deltas) if not d.vanishes(self.coordinates, params)]
        return self._deltas_at[values]

    def euler_lagrange(self) -> dict[sp.Expr, sp.Expr]:
        columns = {
            channel: to_standard(regular) + sp.Add(*(delta.expression for delta in singular))
            for channel, regular, singular in zip(self.channels, self.derivatives, self.deltas, strict=True)
        }
        totals = {field: self._as_written(columns[field]) for field in self.fields}
        for channel in self.channels[len(self.fields) :]:
            kernel, source, orders = self.convolutions[channel]
            adjoint = Convolution(mirrored(kernel, self.coordinates), self._as_written(columns[channel]))
            adjoint = (-1) ** sum(orders) * adjoint.diff(*zip(self.coordinates, orders, strict=True))
            for field in self.fields:
                totals[field] += self._as_written(to_standard(merge_powers(source.diff(field)))) * adjoint
        return totals

    def boundary_terms(self, normal: Any = None) -> dict[sp.Expr, sp.Expr]:
        names = self.signature.coordinates
        if normal is None:
            normal = [sp.Symbol(f"n_{name}") for name in names] if len(names) > 1 else [1]
        parts = list(normal) if isinstance(normal, Iterable) else [normal]
        if len(parts) != len(names):
            raise ExtremalError(f"normal needs a component for each of {', '.join(names)}; got {normal!r}.")
        parts = [as_expression(part, "A component of the normal") for part in parts]
        return self._gather(boundary_terms(self.real, field, parts) for field in self.fields)

    def natural_conditions(self, coordinate: Any = None) -> dict[sp.Expr, sp.Expr]:
        names = self.signature.coordinates
        name = name_of(coordinate) if coordinate is not None else names[0] if len(names) == 1 else None
        if name not in names:
            raise ExtremalError(f"Name the coordinate that is constant on the face: one of {', '.join(names)}.")
        return self._gather(natural_conditions(self.real, field, names.index(name)) for field in self.fields)

    def features(self, *expressions: sp.Expr) -> dict[Feature, sp.Expr]:
        """The coordinates, and the functions and derivatives that these expressions read."""
        atoms = set(self.coordinates)
        for expression in expressions:
            atoms |= expression.atoms(sp.Derivative, AppliedUndef)
        found = {feature_of(atom, self.signature): atom for atom in atoms}
        return dict(sorted(found.items()))

    def _gather(self, groups: Iterable[dict[sp.Expr, sp.Expr]]) -> dict[sp.Expr, sp.Expr]:
        return {self._as_written(key): self._as_written(term) for group in groups for key, term in group.items()}

    def _as_written(self, expression: sp.Expr) -> sp.Expr:
        constant = {d: sp.S.Zero for d in expression.atoms(sp.Derivative) if d.expr in self._scalars.values()}
        return expression.xreplace(constant | self._written)

    def _with_networks(self, expression: sp.Expr) -> sp.Expr:
        for name in self.networks:
            counts = {len(call.args) for call in expression.atoms(AppliedUndef) if call.name == name.name}
            if len(counts) != 1 or not min(counts):
                raise ExtremalError(
                    f"The integrand must apply the network {name}, to the same number of inputs each time."
                )
        names = {name.name: name for name in self.networks}
        return (
            expression.replace(
                lambda e: isinstance(e, AppliedUndef) and e.name in names,
                lambda e: NetworkCall(names[e.name], *[0] * len(e.args), *e.args),
            )
            if names
            else expression
        )

    def _read(self, node: Convolution, term: sp.Expr) -> Convolving:
        kernel, source = node.args[0], to_real(node.args[1].xreplace(self._scalars))
        if kernel.has(*self._scalars):
            raise ExtremalError(f"The kernel {kernel} must be the same for all functions, so it cannot hold a given.")
        if source.has(NetworkCall, Convolution):
            raise ExtremalError("A convolution cannot hold a network or another convolution.")
        if any(term.has(*self.fields) for term in source.atoms(sp.Derivative)):
            raise ExtremalError(
                f"{node} holds a derivative of a field. Differentiate the convolution instead: convolve(K, u).diff(x)."
            )
        return Convolving(kernel, source, feature_of(term, self.signature).orders)

    def _check_terms(self, plain: sp.Expr) -> None:
        if kernels := plain.atoms(Kernel):
            raise ExtremalError(f"The kernel {(kernel := kernels.pop())} stands alone. Write ex.convolve({kernel}, u).")
        for term in sp.ordered(plain.atoms(sp.Derivative)):
            whole = term.derivative_count.is_Integer
            if whole and (delta := jump_in(to_real(term.expr), self.coordinates, term.variables)):
                warn_of(delta, f"The term {term}")
        for term in self.real.atoms(sp.Derivative):
            plain = all(variable in self.coordinates and n.is_Integer for variable, n in term.variable_count)
            if not plain or not isinstance(term.expr, AppliedUndef):
                raise ExtremalError(f"SymPy cannot work out {to_standard(term)}. Write the derivative out.")


def feature_of(atom: sp.Expr, signature: Signature) -> Feature:
    """The feature that a coordinate, a function or a derivative of one stands for."""
    function, counts = (atom.expr, atom.variable_count) if isinstance(atom, sp.Derivative) else (atom, ())
    orders = (sum(int(n) for variable, n in counts if variable.name == name) for name in signature.coordinates)
    return Feature(name_of(function), tuple(orders))
