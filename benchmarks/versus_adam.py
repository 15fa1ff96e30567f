"""The default fit against minibatch Adam as a capable user writes it by hand, for the same time.

Errors are those of the FD on held-out functions. With --quick, three functionals get three seconds each.
"""

import math
import sys
import time

import torch
from setups import INTEGRANDS, u
from torch import nn

import extremal as ex
from extremal.signature import multi_indices

text, BATCH = ex.SymbolicFunctional.from_text, 1024
LINE, SQUARE, CUBE = ex.Interval(-1, 2, 97), ex.Box([(0, 1), (0, 2)], (13, 17)), ex.Box([(0, 2)] * 3, 7)
PAPER = ex.Interval(0, 1, 256, rule="uniform"), ex.Polynomials(20)
PROBLEMS = {
    "a ray in a graded medium": (text("(1 + exp(-x^2 - u^2))*sqrt(1 + u'^2)"), LINE, ex.Chebyshev(6)),
    "a nematic layer": (text("(cos(u)^2 + 2*sin(u)^2)*u'^2/2 - sin(u)^2"), LINE, ex.GaussianRandomField(0.8)),
    "Flory-Huggins": (
        text("u*log(u) + (4 - u)*log(4 - u) - u^2 + u'^2/(u*(4 - u))"),
        LINE,
        ex.Sinusoids(4, 0.4).shifted(2),
    ),
    "a beam on a soft bed": (text("(2 + sin(x))*u''^2/2 + log(1 + u^2) - u'^2"), LINE, ex.Chebyshev(6)),
    "a charged pair": (text("(u'^2 + v'^2)/2 + u*v' - v*u' + (u^2 + v^2 - 1)^2/4", "u, v"), LINE, ex.Fourier(3, 0.7)),
    "the p-Laplacian": (text("(1 + u_x^2 + u_y^2)^(3/2)/3 + u^2", coordinates="x, y"), SQUARE, ex.Polynomials(4, 0.5)),
    "Perona-Malik": (
        text("log(1 + u_x^2 + u_y^2) + (u - s)^2", coordinates="x, y", given="s"),
        SQUARE,
        ex.GaussianRandomField(1.2),
    ),
    "a thin film": (text("u^3*(u_x^2 + u_y^2)/2 + 1/u^2", coordinates="x, y"), SQUARE, ex.Chebyshev(4, 0.4).positive()),
    "Poisson-Boltzmann": (
        text("(2 + x)*(u_x^2 + u_y^2 + u_z^2)/2 + cosh(u)", coordinates="x, y, z"),
        CUBE,
        ex.Sinusoids(5),
    ),
    "a gradient expansion": (
        text("n^(5/3) - n^(4/3) + (n_x^2 + n_y^2 + n_z^2)/(8*n)", "n", coordinates="x, y, z"),
        CUBE,
        ex.Chebyshev(3, 0.6).positive(),
    ),
    "the paper's J1": (ex.SymbolicFunctional(INTEGRANDS["J1"], u), *PAPER),
}


class Table:
    """A row for each point of each function: the network's inputs, the higher derivatives, and then the labels."""

    def __init__(self, data, order):
        domain, names = data.domain, data.signature
        self.inputs, self.units = names.features(order), multi_indices(domain.dim, 1)[1:]
        reach = multi_indices(domain.dim, order)
        self.features = list(dict.fromkeys(f.differentiated(orders) for orders in reach for f in self.inputs))
        self.fields, shape = names.fields, data.integrand.shape
        self.shifts = {  # for each axis, the matrix from the features to their derivatives along it
            unit: torch.tensor([[float(f.differentiated(unit) == d) for f in self.features] for d in self.features])
            for unit in self.units
        }

        def column(name, orders, _):
            if name in names.coordinates:
                axis = names.coordinates.index(name)
                return torch.full(shape, float(orders == self.units[axis])) if any(orders) else domain.points[:, axis]
            if name in names.given:
                return data.given[name](domain, orders)[..., 0]
            return data.f(domain, orders)[..., names.fields.index(name)]

        self.jets = torch.stack([column(*f).expand(shape).flatten().float() for f in self.features], 1)
        self.labels = torch.cat([data.integrand[..., None], data.derivative], -1).flatten(0, 1).float()
        self.weights = domain.weights.repeat(len(data)).float()

    def predict(self, network, rows):
        """The integrand and the FD, by nested autograd."""
        jets = self.jets[rows].requires_grad_()
        integrand = network(jets[:, : len(self.inputs)])
        (slopes,) = torch.autograd.grad(integrand.sum(), jets, create_graph=True)
        columns = dict.fromkeys(self.fields, 0)
        for feature, term in zip(self.inputs, slopes.unbind(1), strict=False):
            if feature.name in columns:
                for unit in (unit for unit, n in zip(self.units, feature.orders, strict=True) for _ in range(n)):
                    (partials,) = torch.autograd.grad(term.sum(), jets, create_graph=True)
                    term = -(partials * (jets @ self.shifts[unit])).sum(1)
                columns[feature.name] = columns[feature.name] + term
        return torch.stack([integrand, *columns.values()], 1)


def by_adam(train, test, order, seconds):
    """The paper's network in float32, with standardised inputs and labels, and a cosine decay over the time."""
    started, table = time.perf_counter(), Table(train, order)
    deviation, mean = torch.std_mean(table.jets[:, : len(table.inputs)], 0)
    spread, level = torch.std_mean(table.labels[:, 0])
    sizes = torch.cat([spread[None], table.labels[:, 1:].square().mean(0).sqrt()])
    widths = [(len(mean), 64), (64, 64), (64, 64)]
    layers = nn.Sequential(*(layer for pair in widths for layer in (nn.Linear(*pair), nn.GELU())), nn.Linear(64, 1))
    optimiser, steps = torch.optim.Adam(layers.parameters(), fused=True), 0

    def network(inputs):
        return layers((inputs - mean) / deviation)[:, 0] * spread + level

    while (share := (time.perf_counter() - started) / seconds) < 1:
        optimiser.param_groups[0]["lr"], steps = 3e-3 * (1 + math.cos(math.pi * share)) / 2, steps + 1
        rows = torch.randint(len(table.jets), (BATCH,))
        optimiser.zero_grad()
        ((table.predict(network, rows) - table.labels[rows]) / sizes).square().mean().backward(
            inputs=list(layers.parameters())
        )
        optimiser.step()
    table = Table(test, order)
    errors, labels = (table.predict(network, slice(None)).detach() - table.labels)[:, 1:], table.labels[:, 1:]
    return float(((table.weights @ errors**2).sum() / (table.weights @ labels**2).sum()).sqrt()), steps


torch.optim.Adam([torch.zeros(1)])  # its first use imports for seconds, which is not the baseline's fault
quick = "--quick" in sys.argv
print("| Functional | Seconds | Default fit | Adam | Its steps | Ratio of errors |\n" + "|---" * 6 + "|")
for name, (J, domain, family) in list(PROBLEMS.items())[:: 4 if quick else 1]:
    given, order = dict.fromkeys(J.signature.given, family), max(J.orders.values())
    train, test = ex.generate(J, family, domain, given=given, n=1100, seed=0).split(0.9)
    torch.manual_seed(0)
    model = ex.NIF(train.signature, order=order)
    seconds = ex.fit(model, train, time_limit=3 if quick else None, progress=False).seconds
    ours, (theirs, steps) = ex.evaluate(model, test).derivative, by_adam(train, test, order, seconds)
    cells = f"{seconds:.0f} | {ours:.1e} | {theirs:.1e} | {steps:,} | {theirs / ours:,.0f}"
    print(f"| {name}, {domain.dim}-D | {cells} |", flush=True)
