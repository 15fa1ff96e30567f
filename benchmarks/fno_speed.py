"""A training step and inference of the FNO against neuraloperator's, with no fewer modes and weights, in float32."""

import statistics
import time

import torch
from neuralop.models import FNO

import extremal as ex

SHAPES = [
    (32, (256,), 64, 32),
    (20, (1024,), 64, 32),
    (32, (16, 16), 32, 16),
    (16, (64, 64), 32, 16),
    (8, (85, 85), 32, 24),
    (8, (128, 128), 32, 16),
]


def tasks(model, call, target):
    """Both sides take the quickest Adam that their weights allow."""
    fused = not any(weight.is_complex() for weight in model.parameters())
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=fused, foreach=not fused)

    def train():
        optimiser.zero_grad()
        (call().reshape(target.shape) - target).square().mean().backward()
        optimiser.step()

    return train, torch.no_grad()(call)


def race(*sides):
    """The median time of each, taken in turns."""
    rounds = [[(time.perf_counter(), side(), time.perf_counter())[::2] for side in sides] for _ in range(9)]
    return [statistics.median(end - start for start, end in column[2:]) for column in zip(*rounds, strict=True)]


def compare(batch, shape, width, modes):
    u, v, domain = (
        torch.randn(batch, *shape),
        torch.randn(batch, *shape),
        ex.Box([(0, 1)] * len(shape), shape, rule="uniform"),
    )
    ours = ex.operators.FNO(len(shape), 1, 1, modes=modes // 2 + 1, width=width, depth=4)
    theirs = FNO((modes,) * len(shape), 1, 1, width, n_layers=4, use_channel_mlp=False)
    sizes = [sum(w.numel() * (1 + w.is_complex()) for w in model.parameters()) for model in (ours, theirs)]
    assert sizes[0] >= sizes[1]
    pairs = zip(
        tasks(ours, lambda: ours(domain, u, domain), v), tasks(theirs, lambda: theirs(u[:, None]), v), strict=True
    )
    times = [race(*pair) for pair in pairs]
    cells = (f"{1e3 * mine:6.1f} ms against {1e3 * other:6.1f}, {other / mine:.1f} times" for mine, other in times)
    print(f"{(batch, shape, width, modes)!s:28}", "training {}   inference {}".format(*cells), flush=True)
    return [other / mine for mine, other in times]


ratios = zip(*(compare(*each) for each in SHAPES), strict=True)
print("geometric means: training {:.2f}, inference {:.2f}".format(*map(statistics.geometric_mean, ratios)))
