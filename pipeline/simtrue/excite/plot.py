"""A page that shows a signal, and the motion that the model expects from it."""

from __future__ import annotations

import html

import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from simtrue.excite.design import Design

_POINTS = 3000


def page(made: Design) -> str:
    rehearsal, motion = made.rehearsal, made.motion
    model, limits = rehearsal.setup.plant.model, rehearsal.limits
    speeds = motion.state[:, model.nq + model.jnt_dofadr[limits.joints]]
    panels = (
        ("Commands", rehearsal.time, made.commands, rehearsal.setup.plant.actuators),
        ("Simulated positions", motion.time, motion.state[:, model.jnt_qposadr[limits.joints]], limits.names),
        ("Simulated velocities, as a share of their limits", motion.time, speeds / limits.velocity, limits.names),
    )
    figure, known = (
        make_subplots(3, 1, shared_xaxes=True, vertical_spacing=0.07, subplot_titles=[p[0] for p in panels]),
        list[str](),
    )
    for row, (_, time, curves, names) in enumerate(panels, 1):
        every = 1 + len(time) // _POINTS
        for name, curve in zip(names, curves.T, strict=True):
            known += [name] * (new := name not in known)
            line = {"width": 1.2, "color": qualitative.Dark24[known.index(name) % 24]}
            label = html.escape(name, quote=False)
            figure.add_trace(
                go.Scatter(x=time[::every], y=curve[::every], name=label, legendgroup=label, showlegend=new, line=line),
                row,
                1,
            )
    figure.update_layout(template="plotly_white", height=850, xaxis3_title="seconds", margin={"t": 40})
    return str(figure.to_html(config={"displaylogo": False, "showSendToCloud": False}))
