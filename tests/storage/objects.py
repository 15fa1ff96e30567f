"""One of every kind of thing that can be saved, and its outputs. As a script, it checks saved ones in a new process."""

import sys
from pathlib import Path

import numpy as np
import sympy as sp
import torch

import extremal as ex

x, y, a, k, T = sp.symbols("x y a k T")
r = sp.Symbol("r", positive=True)
u, s, w, F = sp.Function("u")(x), sp.Function("s")(x), sp.Function("w")(x, y), sp.Function("F")
LINE, RING = ex.Interval(0, 1, 12, rule="uniform"), ex.Interval(0, 1, 12, periodic=True)
POISSON = ex.problems.poisson()


def functionals():
    n = sp.Function("n", positive=True)(r)
    data = ex.generate(ex.SymbolicFunctional(u**2 + u.diff(x) ** 2, u), ex.Chebyshev(4), LINE, n=6, seed=0)
    kernels = [ex.Gaussian(0.1), ex.learned_kernel(0.2, 2), sp.exp(-abs(x) / 3)]
    nif = ex.NIF(data.signature, kernels=kernels, symmetry="reflection", hidden=(3,), activation=torch.nn.GELU)
    inner = a * F(u, ex.convolve(ex.TopHat(a), u**2)) + k * u**2
    hybrid = ex.SymbolicFunctional(inner, u, params={a: 0.3, k: 2}, trainable=a, networks={F: (2,)})
    sharing = ex.SymbolicFunctional(F(u, u.diff(x)), u, networks={F: hybrid.networks["F"]})
    learned = {
        "nif": nif,
        "convex": ex.NIF(data.signature, convex=True, hidden=(2,), dtype=torch.float32),
        "hybrid": hybrid,
        "sum": hybrid + sharing / 3 - ex.problems.dirichlet(),
        "operator sum": ex.OperatorFunctional(
            ex.operators.FNO(1, 1, 1, modes=2, width=2, depth=1).double(), data.signature
        )
        + nif,
    }
    for model in learned.values():
        ex.fit(model, data, method="adam", steps=2)
    nif.network.layers[0].bias.requires_grad_(False)
    piecewise = sp.Piecewise((sp.Abs(n) ** sp.Rational(4, 3) * T, r < 0.1 + 0.2), (n**2 / 7, True))
    return {"formula": ex.SymbolicFunctional(piecewise + sp.besselj(1, n.diff(r)) / 3.3, n, given=T), **learned}


def operators():
    kinds, small = ex.operators, {"hidden": (3,), "basis": 4}
    models = {
        "fno": kinds.FNO(1, 1, 1, modes=3, width=2, depth=1),
        "deeponet": kinds.DeepONet(1, 1, 1, sensors=12, **small).double(),
        "mionet": kinds.MIONet(1, 1, 1, sensors=LINE, rank=2, **small),
        "pod": kinds.PODDeepONet(1, 1, 1, sensors=LINE.points.numpy(), queries=LINE, **small),
        "belnet": kinds.BelNet(1, 1, 1, projection=3, **small),
        "gno": kinds.GNO(1, 1, 1, radius=0.3, width=2, depth=1, hidden=(2,)),
        "dense": kinds.DenseNO(1, 1, 1, width=2, depth=1, hidden=(2,)),
        "low rank": kinds.LowRankNO(1, 1, 1, width=2, depth=1, rank=2, hidden=(2,)),
    }
    for model in models.values():
        ex.fit(
            model,
            ex.OperatorDataset(LINE, 3 + torch.randn(5, 12), LINE, 7 * torch.randn(5, 12)),
            method="adam",
            steps=1,
        )
    return models


def datasets():
    family = ex.Bumps(2).positive().normalized(2).shifted(x).with_boundary(1)
    values, moving = torch.randn(4, 12, dtype=torch.float64), torch.rand(4, 12, 1)
    loose = ex.Quadrature(torch.rand(12, 2), torch.randn(12))
    sampled = ex.Dataset(
        ex.Sampled(values, LINE, smooth=True),
        LINE,
        given={"T": [1, 2, 3, 4], "s": ex.Sampled(values, RING, derivatives={1: -values})},
        derivative=values,
        mask=values > -1,
        up_to_constant=True,
    )
    return {
        "generated": ex.generate(POISSON, family, ex.Interval(0, 1, 9, grading=2), given={s: sp.cos(x)}, n=5, seed=3),
        "sampled": sampled,
        "scattered": ex.Dataset(ex.Sampled(values, loose), loose, value=values[:, 0]),
        "joined": ex.Dataset(ex.Sampled(list(values[:2]), [LINE, RING]), [LINE, RING], integrand=list(values[:2])),
        "pairs": ex.OperatorDataset(moving, values.float(), RING, values, weights=torch.rand(4, 12)),
    }


def results():
    mesh = ex.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], tags={"low": [[0, 1]]})
    plane, held = ex.problems.poisson(2), {"given": {"s": 1}, "boundary": {"all": 0}}
    return {
        "spectral": ex.minimize(
            POISSON, LINE, given={s: ex.Sinusoids(2).sample(LINE, 2, 0)}, boundary={"all": 0}, trial=ex.Spectral(8)
        ),
        "splines": ex.minimize(POISSON, LINE, trial=ex.Splines(4), **held),
        "elements": ex.minimize(plane, mesh, given={"s": 1}, boundary={"low": 0}, strict=False),
        "flow": ex.flow(ex.problems.allen_cahn(), RING, start=sp.sin(2 * sp.pi * x), times=[0, 0.1]),
        "family": ex.RandomExpression(sp.tanh(a * x), {a: (1, 2)}).scaled(x).positive(),
    }


def outputs(obj):
    if isinstance(obj, list):
        return [each for part in obj for each in outputs(part)]
    if isinstance(obj, ex.Functional):
        f, given = 2 + sp.sin(sp.Symbol(obj.signature.coordinates[0])), dict.fromkeys(obj.signature.given, 1.5)
        flags = [obj.training, len(obj.trained_on), *(weight.requires_grad for weight in obj.parameters())]
        ranges = torch.tensor([*flags, *np.ravel(list(obj.ranges.values()))])
        return [obj.integrand(f, LINE, given), obj.derivative(f, LINE, given), ranges]
    if isinstance(obj, ex.operators.Operator):
        return [obj(LINE, LINE.points.sin()[None], [0.3, 0.8])]
    if isinstance(obj, ex.OperatorDataset):
        return [each for row in obj.__getitems__(range(len(obj))) for each in row.values()]
    if isinstance(obj, ex.Dataset):
        return [
            each
            for part in obj.parts
            for each in (
                *(
                    field(part.domain, [1] * part.domain.dim if part.domain.axes else None)
                    for field in (part.f, *part.given.values())
                ),
                *part.labels.values(),
                *part.mask.values(),
                part.domain.weights,
                torch.tensor(part.up_to_constant),
            )
        ]
    if isinstance(obj, ex.Family):
        return [obj.sample(LINE, 2, 0)(LINE)]
    numbers = [obj.value, obj.error] if isinstance(obj, ex.Solution) else obj.energy
    return [obj([[0.3] * obj.domain.dim], [1] * obj.domain.dim), torch.as_tensor(numbers, dtype=torch.float64)]


def write(folder):
    """The files, and beside them what their objects gave."""
    expected = {}
    for name, obj in (functionals() | operators() | datasets() | results()).items():
        file = name.replace(" ", "_") + (".h5" if isinstance(obj, ex.Dataset | ex.OperatorDataset) else ".safetensors")
        ex.save(obj, folder / file)
        expected |= {f"{file}:{i}": each.detach().numpy() for i, each in enumerate(outputs(obj))}
    np.savez_compressed(folder / "outputs.npz", **expected)


def check(folder, rounding=0):
    expected = dict(np.load(folder / "outputs.npz"))
    for file in {key.partition(":")[0] for key in expected}:
        for stream in (False, True) if file.endswith(".h5") else (None,):
            found = outputs(ex.load(folder / file, stream=stream))
            assert len(found) == sum(key.startswith(f"{file}:") for key in expected), file
            for i, each in enumerate(found):
                wanted = torch.from_numpy(expected[f"{file}:{i}"])
                slack = rounding and each.is_floating_point() and rounding * torch.finfo(each.dtype).eps
                torch.testing.assert_close(
                    each.detach(), wanted, rtol=slack, atol=slack, msg=lambda m, f=file: f"{f}: {m}"
                )


if __name__ == "__main__":
    torch.set_num_threads(1)
    check(Path(sys.argv[1]))
