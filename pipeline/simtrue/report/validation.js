const picker = byId("channel");

function drawChannel() {
  const plot = data[picker.selectedIndex];
  const predicted = plot.measured.map((value, k) => (value === null ? null : value + plot.residual[k]));
  const line = (name, y, tone, more) => ({ name, x: plot.time, y, mode: "lines", line: { color: colour(tone), width: 1.3 }, ...more });
  const shapes = [{
    type: "rect", xref: "paper", x0: 0, x1: 1, yref: "y2", y0: -2 * plot.usual, y1: 2 * plot.usual,
    fillcolor: colour("pale"), line: { width: 0 }, layer: "below",
  }];
  if (plot.onset !== null) {
    shapes.push({ type: "line", x0: plot.onset, x1: plot.onset, yref: "paper", y0: 0, y1: 1, line: { color: colour("red"), dash: "dash" } });
  }
  const traces = [line("measured", plot.measured, "ink"), line("predicted", predicted, "blue"), line("error", plot.residual, "orange", { yaxis: "y2" })];
  draw("signal", traces, 440, {
    shapes, xaxis: axis("time, s", { anchor: "y2" }),
    yaxis: axis(plot.unit, { domain: [0.45, 1] }), yaxis2: axis(`error, ${plot.unit}`, { domain: [0, 0.38] }),
  });
}

if (data.length) {
  data.forEach((plot) => picker.add(new Option(plot.name)));
  picker.onchange = drawChannel;
  keepDrawn(drawChannel);
}
