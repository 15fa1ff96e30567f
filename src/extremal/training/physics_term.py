"""The loss of an operator under equations."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from extremal.domains import Box, Domain, as_domain
from extremal.errors import ExtremalError
from extremal.fields import Jet
from extremal.networks import gradient
from extremal.operators import Operator
from extremal.operators.separable import Separable
from extremal.operators.sites import read_sites
from extremal.signature import Feature
from extremal.training.equations import Equation
from extremal.training.operator_terms import OperatorTerm, Probe
from extremal.training.physics import Physics

_POINTS_PER_FUNCTION = 3


def _dense_enough(model: Operator, domain: Domain) -> Domain:
    """With too few points, a trunk could meet the equations at each and break them between."""
    wanted = _POINTS_PER_FUNCTION * (model.head.shape[1] - 1) if isinstance(model, Separable) else 0
    if len(domain) >= wanted:
        return domain
    if domain.axes is None:
        raise ExtremalError(f"This operator needs {wanted} points to test its equations. Use more, or a smaller basis.")
    counts = [math.ceil(n * (wanted / len(domain)) ** (1 / domain.dim)) for n in domain.shape]
    return Box(domain.bounds, counts, periodic=domain.wraps)


def _heights(loads: Tensor, stiffnesses: Tensor) -> Tensor:
    """The size of each field, at which it balances what drives its equations: the loads, and then the other fields."""
    heights = torch.zeros_like(stiffnesses[0])
    for _ in heights:
        unknown = (stiffnesses > 0) & (heights == 0)
        telling = unknown & ((unknown.sum(1, True) == 1) | torch.eye(*unknown.shape, dtype=torch.bool))
        ratios = ((loads + stiffnesses @ heights)[:, None] / stiffnesses).where(unknown, 0)
        heights += (ratios * telling if (ratios * telling).any() else ratios).amax(0)
    return heights.where(heights > 0, float(heights.max()) or 1.0)


class PhysicsTerm(OperatorTerm):
    """Each equation is divided by what a wrong solution of the right size would leave of it, so units cancel."""

    def __init__(self, model: Operator, physics: Physics) -> None:
        self.equations, arguments = physics.equations, physics.arguments
        self.fields, domain = arguments.signature.fields, arguments.domain
        if (denser := _dense_enough(model, domain)) is not domain:
            self.equations = physics.equations_on(denser)
        x = model.sensors or read_sites("x", physics.region)
        if x.dim != physics.region.dim:
            raise ExtremalError(f"The sensors have {x.dim} coordinates, but the inputs have {physics.region.dim}.")
        if len(self.fields) != model.out_channels:
            raise ExtremalError(
                f"The operator has {model.out_channels} out_channels, but the fields are {', '.join(self.fields)}. "
                "Each function that is not given is one."
            )
        orders: dict[Domain, dict] = {}
        self.known = []
        for _, features, where in self.equations:
            orders.setdefault(where, {}).update(dict.fromkeys(f.orders for f in features if f.name in self.fields))
            jet = Jet(replace(arguments, domain=where), torch.float64, model.device)
            self.known.append({f: jet[f].detach() for f in features if f.name not in self.fields})
        self.places = list(orders)
        probes = [Probe(read_sites("y", where), list(each)) for where, each in orders.items()]
        super().__init__(model, x, physics.inputs(x.domain or as_domain(x.points[0])), probes, len(self.fields))
        self.factors = self.sizes = {"residual": 1.0}
        self.rows = {"residual": sum(len(equation.domain) for equation in self.equations)}
        gauges = torch.stack([self._gauge(*pair) for pair in zip(self.equations, self.known, strict=True)])
        loads, stiffnesses = gauges[:, 0], gauges[:, 1:]
        if not gauges.isfinite().all():
            raise ExtremalError("An equation is not finite where the fields are zero, which is where training starts.")
        if not loads.any():
            raise ExtremalError(
                "Zero meets these equations for every input, so there is nothing to learn. If this is an energy, pass "
                "it as an ex.SymbolicFunctional. If not, check that the inputs are not zero where they act."
            )
        self.heights = _heights(loads, stiffnesses)
        units = (stiffnesses @ self.heights).maximum(loads).tolist()
        pairs = zip(self.equations, units, strict=True)
        self.scales = [equation.domain.shares.sqrt() / (unit or 1.0) for equation, unit in pairs]

    @torch.enable_grad()
    def _gauge(self, equation: Equation, known: dict[Feature, Tensor]) -> Tensor:
        """The size of the residual where the fields are zero, and of its change by a unit wave in each."""
        shape, bounds = (min(len(self.u), 64), len(equation.domain)), self.equations.domain.bounds
        varied = [feature for feature in equation.features if feature not in known]
        zeros = [torch.zeros(shape, dtype=torch.float64, device=self.model.device, requires_grad=True) for _ in varied]
        residual = equation.residual(
            {f: v[: shape[0]] for f, v in known.items()} | dict(zip(varied, zeros, strict=True))
        )
        waves = residual.new_tensor([torch.pi / (b - a) for a, b in bounds])
        changes = residual.new_zeros(len(self.fields), *shape)
        for feature, slope in zip(varied, gradient(residual.sum(), zeros), strict=True):
            changes[self.fields.index(feature.name)] += slope.abs() * (waves ** waves.new_tensor(feature.orders)).prod()
        return torch.cat([residual.detach().expand(1, *shape), changes]).square().mean((1, 2)).sqrt().cpu()

    def introduce(self) -> None:
        self.model.observe(self.x, self.u, self.probes[0].y, None)
        self.model.output_scaling.scale.copy_(self.heights)

    def errors(self, index: Tensor, jets: list[list[Tensor]]) -> Tensor:
        rows, like = [], jets[0][0]
        for (residual, features, where), known, scale in zip(self.equations, self.known, self.scales, strict=True):
            number = self.places.index(where)
            partials = dict(zip(self.probes[number].orders, jets[number], strict=True))
            jet = {f: partials[f.orders][..., self.fields.index(f.name)] for f in features if f not in known}
            jet |= {f: (values[index] if len(values) > 1 else values).to(like) for f, values in known.items()}
            rows.append(residual(jet) * scale.to(like))
        return torch.cat(rows, 1)
