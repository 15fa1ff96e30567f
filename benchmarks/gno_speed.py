"""One GNO layer on scattered points against neuraloperator's block, and its memory as the edges grow."""

import resource
import subprocess
import sys
import timeit

import torch

import extremal as ex

WIDTH, NEIGHBOURS = 32, 30


def problem(points):
    return torch.rand(points, 2), torch.randn(1, points, WIDTH), (NEIGHBOURS / (torch.pi * points)) ** 0.5


def tasks(model, call):
    return lambda: call().square().mean().backward(), torch.no_grad()(call)


def ours(x, u, radius, hidden=(64, 64)):
    """A whole operator of depth one, so with a lift and a projection that the block lacks."""
    model = ex.operators.GNO(2, WIDTH, WIDTH, radius=radius, width=WIDTH, depth=1, hidden=hidden)
    return tasks(model, lambda: model(x, u, x))


def theirs(x, u, radius, hidden):
    from neuralop.layers.gno_block import GNOBlock

    options = {"pos_embedding_type": None, "use_open3d_neighbor_search": False, "use_torch_scatter_reduce": False}
    block = GNOBlock(WIDTH, WIDTH, 2, radius, channel_mlp_layers=list(hidden), **options)
    return tasks(block, lambda: block(x, x, u))


if len(sys.argv) == 1:
    for points in (10_000, 100_000):
        subprocess.run([sys.executable, __file__, str(points)], check=True)
    x, u, radius = problem(10_000)
    for hidden in ((64, 64), (128, 256, 128)):
        sides = zip(("training", "inference"), ours(x, u, radius, hidden), theirs(x, u, radius, hidden), strict=True)
        for name, mine, other in list(sides)[len(hidden) > 2 :]:  # the block takes minutes for one training step
            fast, slow = min(timeit.repeat(mine, number=1, repeat=3)), timeit.timeit(other, number=1)
            print(f"kernel {hidden}, {name}: {fast:.2f} s against {slow:.2f} s, {slow / fast:.1f} times", flush=True)
else:
    ours(*problem(1000))[0]()
    base, (train, _) = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, ours(*problem(int(sys.argv[1])))
    first, again = timeit.repeat(train, number=1, repeat=2)
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - base) / 1e3
    print(f"{sys.argv[1]} points, training: {again:.2f} s, {first:.2f} s with the search, {added:.0f} MB", flush=True)
