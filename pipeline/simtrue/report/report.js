// A command that finds the results out of date leaves a script that calls this. Only a page in its project has one.
function showStale(fingerprint, message) {
  const banner = document.getElementById("stale");
  if (fingerprint !== banner.dataset.fingerprint) return;
  banner.textContent = message;
  banner.hidden = false;
}

if (location.protocol === "file:" && /\/results\/[^/]+\/report\.html$/.test(location.pathname)) {
  const src = document.getElementById("stale").dataset.notice;
  document.head.append(Object.assign(document.createElement("script"), { src }));
}

function drawParameters() {
  const rows = data.parameters.map((p, y) => {
    const sizes = [p.nominal, p.value, ...(p.interval ?? []), ...(p.range ?? []), ...Object.values(p.units)].map(Math.abs);
    return { ...p, y, size: Math.max(...sizes) || 1 };
  });
  const bars = (key, name, color, width) => {
    const own = rows.filter((p) => p[key]);
    const x = own.flatMap((p) => [p[key][0] / p.size, p[key][1] / p.size, null]);
    return { x, y: own.flatMap((p) => [p.y, p.y, null]), name, mode: "lines", line: { color, width }, hoverinfo: "skip" };
  };
  const dots = (key, name, marker) => ({
    x: rows.map((p) => p[key] / p.size), y: rows.map((p) => p.y), name, mode: "markers", marker, hoverinfo: "text",
    text: rows.map((p) => text(`${p.name}, ${name}: ${p[key].toPrecision(4)} ${p.unit}`)),
  });
  const traces = [
    bars("range", "range", PALE, 12), bars("interval", "95% interval", BLUE, 3),
    dots("nominal", "nominal", { color: ORANGE, symbol: "x-thin-open", size: 8, line: { width: 2 } }),
    dots("value", "estimate", { color: BLUE, size: 7 }),
  ];
  const units = rows.flatMap((p) => Object.entries(p.units).map(([unit, value]) => ({ p, unit, value })));
  if (units.length) traces.push({
    x: units.map((u) => u.value / u.p.size), y: units.map((u) => u.p.y), name: "units", mode: "markers", hoverinfo: "text",
    marker: { color: INK, symbol: "line-ns-open", size: 9 }, text: units.map((u) => text(`${u.unit}: ${u.value.toPrecision(4)}`)),
  });
  const labels = { tickvals: rows.map((p) => p.y), ticktext: rows.map((p) => text(p.name)), range: [rows.length - 0.4, -0.6] };
  draw("parameters", traces, 70 + Math.max(17 * rows.length, 90), {
    xaxis: axis("", { rangemode: "tozero", zeroline: true, showticklabels: false }), yaxis: axis("", labels),
    margin: { l: 60, r: 10, t: 34, b: 10 },
  });
}

function drawChannel(channel) {
  const joined = (pick) => channel.pieces.flatMap((piece) => [...pick(piece), null]);
  const line = (key, color, more = {}) => ({
    x: joined((p) => p.time), y: joined((p) => p[key] ?? []), text: joined((p) => p.time.map(() => text(p.label))),
    name: key, mode: "lines", line: { color, width: 1.3, ...more },
  });
  const band = {
    x: joined((p) => [...p.time, ...[...p.time].reverse()]), y: joined((p) => [...p.low, ...[...p.high].reverse()]),
    name: "90% band of the ranges", mode: "lines", fill: "toself", fillcolor: PALE, line: { width: 0 }, hoverinfo: "skip",
  };
  const nominal = channel.pieces.some((p) => p.nominal) ? [line("nominal", ORANGE, { dash: "dot" })] : [];
  const xaxis = axis("held-out seconds");
  draw("signals", [band, ...nominal, line("measured", INK), line("identified", BLUE)], 380, { xaxis, yaxis: axis(channel.unit) });
  draw("residuals", [line("residual", BLUE)], 280, { xaxis: { ...xaxis }, yaxis: axis(`identified − measured, ${channel.unit}`) });
  const growth = { x: channel.horizon.map((h) => h[0]), y: channel.horizon.map((h) => h[1]), line: { color: BLUE } };
  draw("horizon", [growth], 280, {
    xaxis: axis("seconds ahead", { type: "log", dtick: 1 }), yaxis: axis(`RMS error, ${channel.unit}`, { rangemode: "tozero" }),
  });
}

function drawCorrelation() {
  const names = data.correlation.names.map(text), font = { size: names.length > 45 ? 8 : 11 };
  const map = { type: "heatmap", z: data.correlation.matrix, x: names, y: names, zmin: -1, zmax: 1, colorscale: "RdBu" };
  draw("correlation", [map], Math.min(120 + 16 * Math.max(names.length, 6), 1100), {
    xaxis: axis("columns in the order of the rows", { showticklabels: false, ticks: "" }),
    yaxis: axis("", { autorange: "reversed", dtick: 1, tickfont: font }),
  });
  const floor = 1e-3, values = data.singular.map((value) => Math.max(value, floor));
  draw("singular", [{ x: values.map((_, k) => k + 1), y: values, mode: "markers", marker: { color: BLUE } }], 200, {
    xaxis: axis("direction", { dtick: Math.ceil(values.length / 20) }), yaxis: axis("singular value", { type: "log", dtick: 1 }),
  });
}

function drawConvergence() {
  const phases = new Map();
  data.history.forEach(([name, error], step) => {
    if (!phases.has(name)) phases.set(name, { name, x: [], y: [], mode: "lines+markers" });
    phases.get(name).x.push(step);
    phases.get(name).y.push(100 * error);
  });
  draw("convergence", [...phases.values()], 280, {
    showlegend: true, xaxis: axis("step"), yaxis: axis("error, % of the spread", { type: "log", dtick: 1 }),
  });
}

drawParameters();
if (data.channels.length) {
  const picker = document.getElementById("channel");
  data.channels.forEach((channel) => picker.add(new Option(channel.name)));
  picker.onchange = () => drawChannel(data.channels[picker.selectedIndex]);
  picker.onchange();
}
if (data.correlation.names.length) drawCorrelation();
drawConvergence();
