"""Figures of results."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation, UniformTriRefiner

from extremal.domains import Domain, Grid, Mesh
from extremal.errors import ExtremalError, require
from extremal.fields import Field
from extremal.solve import Flow, Solution
from extremal.training import Report

_CURVES = 9
_FRAMES = 4
_TRIANGLES = 20_000


def plot(obj: Solution | list[Solution] | Flow | Report, *, ax: Axes | None = None, label: str | None = None) -> Figure:
    """Draw a solution, a list of solutions, a flow, or the report of a fit. In 3-D it shows the middle slice.

    The figure is not registered with pyplot, so it needs no screen and no closing. To draw on one that is, pass `ax`,
    which takes curves or one map: of a flow, the last. `label` names a solution in the legend, as plain text.
    """
    parts: list[Any] = obj if isinstance(obj, list) and obj else [obj]
    for part in parts:
        kinds = (Solution, Flow, Report) if part is obj else Solution
        require(
            "obj" if part is obj else "Each of a list", part, kinds, "a solution, or alone, a flow or a fit's report"
        )
    if len({(part.signature.dim, len(part.signature.fields)) for part in parts if part is not obj}) > 1:
        raise ExtremalError("The solutions of a list must agree in their counts of coordinates and of fields.")
    if ax is not None:
        require("ax", ax, Axes, "one Matplotlib axes")
    if isinstance(obj, Report):
        axes = _panels(ax, 1, 1)
        _draw_report(axes[0, 0], obj)
    elif isinstance(obj, Flow):
        axes = _draw_flow(ax, obj)
    elif parts[0].domain.dim == 1:
        axes = _panels(ax, 1, 1)
        _draw_curves(axes[0, 0], parts, label and str(label))
    else:
        axes = _panels(ax, len(parts), len(parts[0].signature.fields))
        for row, part in zip(axes, parts, strict=True):
            _draw_maps(row, part.field, part, _title(part))
    figure = axes[0, 0].figure.figure
    assert isinstance(figure, Figure)
    return figure


def _panels(ax: Axes | None, rows: int, columns: int) -> np.ndarray:
    if ax is None:
        size = (6, 4) if rows * columns == 1 else (4.2 * columns, 3.4 * rows)
        return Figure(figsize=size, layout="constrained").subplots(rows, columns, squeeze=False)
    if rows * columns > 1:
        raise ExtremalError(f"This needs {rows * columns} panels, but ax is one. Leave ax out.")
    return np.array([[ax]])


def _title(solution: Solution) -> str:
    return f"{solution.kind.capitalize()}: J = {solution.value:.8g}"


def _along(domain: Domain) -> np.ndarray:
    """Evenly spaced points of a line, and the domain's own, which a graded one crowds at its ends."""
    return np.union1d(np.linspace(*domain.bounds[0], 1001), domain.points[:: len(domain) // 4000 + 1])


def _draw_curves(ax: Axes, solutions: list[Solution], label: str | None) -> None:
    signature, alone = solutions[0].signature, len(solutions) == 1 and not ax.lines
    style = "--" if ax.lines else "-"  # so that an earlier curve shows through
    for number, solution in enumerate(solutions):
        x = _along(solution.domain)
        for name, values in zip(solution.signature.fields, solution(x).T, strict=True):
            words = [name, label, f"[{number}]" if len(solutions) > 1 else None]
            ax.plot(x, values.numpy(), linestyle=style, label=" ".join(filter(None, words)))
    _label_axes(ax, signature.coordinates[0], ", ".join(signature.fields))
    ax.set_title(_title(solutions[0]) if alone else "")
    ax.grid(alpha=0.3)
    if (label or len(ax.lines) > 1) and len(ax.lines) <= 10:
        # Matplotlib would omit a label that starts with an underscore, and gives such labels to unlabelled lines.
        handles, _ = ax.get_legend_handles_labels()
        handles += [line for line in ax.lines if line not in handles and not str(line.get_label()).startswith("_child")]
        for text in ax.legend(handles, [str(handle.get_label()) for handle in handles]).get_texts():
            text.set_parse_math(False)


def _label_axes(ax: Axes, x_label: str, y_label: str) -> None:
    """Users' names are text, not Matplotlib's markup."""
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)


def _draw_maps(axes: np.ndarray, field: Field, result: Solution | Flow, title: str) -> None:
    """One map for each field."""
    domain, names = result.domain, result.signature.coordinates
    middle = [(a + b) / 2 for a, b in domain.bounds[2:]]
    where: list[Any]
    if isinstance(domain, Mesh):
        triangles, points = _triangles(domain, middle)
        where, values = [triangles], field(points)[0].T
    else:
        where = [np.linspace(*ends, 201) for ends in domain.bounds[:2]]
        values = field(Grid(*where, *([c, b] for c, (_, b) in zip(middle, domain.bounds[2:], strict=True))))
        values = values.reshape(201, 201, -1, field.channels)[:, :, 0].permute(2, 1, 0)
    at = "".join(f", {name} = {c:g}" for name, c in zip(names[2:], middle, strict=True))
    for ax, name, each in zip(axes, result.signature.fields, values.numpy(force=True), strict=True):
        image = (ax.tripcolor if isinstance(domain, Mesh) else ax.pcolormesh)(*where, each, shading="gouraud")
        ax.figure.colorbar(image, ax=ax, shrink=0.8).set_label(name, parse_math=False)
        (width, height) = np.diff(domain.bounds[:2]).ravel()
        _label_axes(ax, *names[:2])
        ax.set_title(title + at, parse_math=False)
        ax.set_aspect("equal" if 0.1 < width / height < 10 else "auto")
        ax.margins(0)


def _triangles(mesh: Mesh, middle: list[float]) -> tuple[Triangulation, np.ndarray]:
    """A flat mesh split until curved elements show, or a solid one cut by a plane. With the vertices in space."""
    if mesh.dim == 2:
        splits = int(np.clip(np.log(_TRIANGLES / len(mesh.cells)) / np.log(4), 0, 4))
        x, y = mesh.vertices.T
        triangles = UniformTriRefiner(Triangulation(x, y, mesh.cells)).refine_triangulation(subdiv=splits)
        return triangles, np.column_stack([triangles.x, triangles.y])
    corners = mesh.vertices[mesh.cells]
    corners = np.take_along_axis(corners, corners[..., 2:].argsort(1), 1)
    below, cuts = (corners[..., 2] <= middle[0]).sum(1), []
    for count in (1, 2, 3):  # each edge from a corner below to one above has a point on the plane
        low, high = corners[below == count, :count, None], corners[below == count, None, count:]
        points = low + (high - low) * (middle[0] - low[..., 2:]) / (high - low)[..., 2:]
        points = points.reshape(-1, count * (4 - count), 3)
        cuts += [points[:, :3], points[:, -3:]][: 1 + (count == 2)]
    points = np.concatenate(cuts).reshape(-1, 3)
    if not len(points):
        raise ExtremalError("The middle plane of this mesh cuts no cell. Evaluate the solution at points of your own.")
    return Triangulation(points[:, 0], points[:, 1], np.arange(len(points)).reshape(-1, 3)), points


def _draw_flow(ax: Axes | None, flow: Flow) -> np.ndarray:
    """Curves or maps at a few times, and then the energy."""
    fields, line = flow.signature.fields, flow.domain.dim == 1
    count = _CURVES if line else _FRAMES if ax is None else 1
    shown = np.unique(np.linspace(len(flow.times) - 1, 0, count).round().astype(int)).tolist()
    axes = _panels(ax, len(fields), (1 if line else len(shown)) + (ax is None))
    if line:
        x, colours = _along(flow.domain), ScalarMappable(Normalize(0, float(flow.times[-1])), colormaps["viridis"])
        for panel, name, curves in zip(axes[:, 0], fields, flow.field[shown](x).movedim(2, 0), strict=True):
            for curve, colour in zip(curves, colours.to_rgba(flow.times[shown].numpy().reshape(-1)), strict=True):
                panel.plot(x, curve.numpy(), color=colour)
            _label_axes(panel, flow.signature.coordinates[0], name)
            panel.figure.colorbar(colours, ax=panel, label="t")
    else:
        for column, i in zip(axes.T, shown, strict=False):
            _draw_maps(column, flow.field[i], flow, f"t = {flow.times[i]:.4g}")
    if ax is None:
        axes[0, -1].plot(flow.times.numpy(), flow.energy.numpy())
        axes[0, -1].set(xlabel="t", ylabel="J")
        for unused in axes[1:, -1]:
            unused.set_axis_off()
    return axes


def _draw_report(ax: Axes, report: Report) -> None:
    steps = [record.step for record in report.history]
    for label in report.errors.known:
        ax.semilogy(steps, [getattr(record.errors, label) for record in report.history], label=label)
    ax.axvline(report.best.step, color="grey", linestyle=":", label="weights kept")
    title = f"{report.method}, {report.seconds:.1f} s, stopped on {report.reason}"
    ax.set(xlabel="step", ylabel="relative error on the training data", title=title)
    ax.grid(alpha=0.3)
    ax.legend()
