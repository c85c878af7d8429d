function withIntervals(points, x, more) {
  const reach = (side) => points.map((p) => (p.interval ? Math.abs(p.interval[side] - p.value) : 0));
  const marker = { size: 8, symbol: points.map((p) => (p.verdict !== "accepted" ? "x" : p.interval ? "circle" : "circle-open")) };
  return { x, y: points.map((p) => p.value), marker, error_y: { array: reach(1), arrayminus: reach(0), thickness: 1.5 }, ...more };
}

const picker = byId("parameter");

function drawParameter() {
  const parameter = data[picker.selectedIndex];
  const points = parameter.across, places = points.map((_, k) => k);
  const band = {
    x: points.flatMap((p, k) => (p.range ? [k, k, null] : [])), y: points.flatMap((p) => (p.range ? [...p.range, null] : [])),
    mode: "lines", line: { color: colour("pale"), width: 16 }, hoverinfo: "skip",
  };
  draw("across", [band, withIntervals(points, places, { mode: "markers", name: "", line: { color: colour("blue") } })], 340, {
    showlegend: false, yaxis: axis(parameter.unit),
    xaxis: axis("", { tickvals: places, ticktext: points.map((p) => text(p.x)), range: [-0.6, points.length - 0.4] }),
  });
  const lines = Object.entries(parameter.lines).map(([name, own]) =>
    withIntervals(own, own.map((p) => p.x), { name: text(name), mode: "lines+markers" }));
  draw("history", lines, 360, { showlegend: true, xaxis: axis("published, UTC", { type: "date" }), yaxis: axis(parameter.unit) });
}

data.forEach((parameter) => picker.add(new Option(parameter.name, parameter.name)));
picker.onchange = drawParameter;
for (const button of document.querySelectorAll("#changes button")) {
  button.onclick = () => {
    picker.value = button.dataset.parameter;
    drawParameter();
  };
}
if (data.length) keepDrawn(drawParameter);
