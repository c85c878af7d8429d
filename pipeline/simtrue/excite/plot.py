"""A page that shows a signal, and the motion that the model expects from it."""

from __future__ import annotations

import html
from dataclasses import dataclass

import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from simtrue.arrays import Array
from simtrue.excite.design import Design

_MAX_POINTS = 3000
"""Per curve, so that the page stays small whatever the signal's length."""
_PALETTE = qualitative.Dark24


@dataclass(frozen=True)
class _Panel:
    title: str
    time: Array
    curves: Array
    """(time, name)."""
    names: list[str]


def page(design: Design, figure_id: str) -> str:
    """The HTML. A name has one colour and one entry in the legend, through all panels."""
    panels = _panels(design)
    titles = [panel.title for panel in panels]
    figure = make_subplots(len(panels), 1, shared_xaxes=True, vertical_spacing=0.07, subplot_titles=titles)
    colours: dict[str, str] = {}
    for row, panel in enumerate(panels, 1):
        stride = 1 + len(panel.time) // _MAX_POINTS
        for name, curve in zip(panel.names, panel.curves.T, strict=True):
            is_new = name not in colours
            if is_new:
                colours[name] = _PALETTE[len(colours) % len(_PALETTE)]
            label = html.escape(name, quote=False)
            trace = go.Scatter(
                x=panel.time[::stride],
                y=curve[::stride],
                name=label,
                legendgroup=label,
                showlegend=is_new,
                line={"width": 1.2, "color": colours[name]},
            )
            figure.add_trace(trace, row=row, col=1)
    figure.update_layout(template="plotly_white", height=850, xaxis3_title="seconds", margin={"t": 40})
    return str(figure.to_html(div_id=figure_id, config={"displaylogo": False, "showSendToCloud": False}))


def _panels(design: Design) -> list[_Panel]:
    plant = design.rehearsal.experiment.plant
    limits = design.rehearsal.limits
    motion = design.motion
    positions = motion.state[:, plant.model.jnt_qposadr[limits.joints]]
    velocities = motion.state[:, plant.model.nq + plant.model.jnt_dofadr[limits.joints]]
    velocity_shares = velocities / limits.velocity
    return [
        _Panel("Commands", design.rehearsal.time, design.commands, plant.actuators),
        _Panel("Simulated positions", motion.time, positions, limits.names),
        _Panel("Simulated velocities, as a share of their limits", motion.time, velocity_shares, limits.names),
    ]
