// Commands leave scripts in the project that call these two. Only a page in its project has them.
function showNotice(id, fingerprint, message) {
  if (fingerprint !== byId("stale").dataset.fingerprint) return;
  Object.assign(byId(id), { textContent: message, hidden: false });
}
function showStale(fingerprint, message) {
  showNotice("stale", fingerprint, message);
}
function showLeftRanges(fingerprint, message) {
  showNotice("left-ranges", fingerprint, message);
}

if (location.protocol === "file:" && /\/results\/[^/]+\/report\.html$/.test(location.pathname)) {
  for (const src of byId("stale").dataset.notices.split(" ")) {
    document.head.append(Object.assign(document.createElement("script"), { src }));
  }
}

let channel = data.channels[0];
let zoom = null; // the stretch of time that both plots of the channel show

function drawChannel() {
  const joined = (pick) => channel.pieces.flatMap((piece) => [...pick(piece), null]);
  const has = (key) => channel.pieces.some((piece) => piece[key]);
  const line = (key, color, more = {}) => ({
    x: joined((p) => p.time), y: joined((p) => p[key]), text: joined((p) => p.time.map(() => text(p.label))),
    name: key, mode: "lines", line: { color: colour(color), width: 1.3, ...more },
  });
  const band = () => ({
    x: joined((p) => [...p.time, ...[...p.time].reverse()]), y: joined((p) => [...p.low, ...[...p.high].reverse()]),
    name: "90% band of the ranges", mode: "lines", fill: "toself", fillcolor: colour("pale"), line: { width: 0 }, hoverinfo: "skip",
  });
  const behind = [...(has("low") ? [band()] : []), ...(has("nominal") ? [line("nominal", "orange", { dash: "dot" })] : [])];
  const time = (title) => axis(title, { range: [...(zoom ?? wholeTime())] });
  byId("plotted").textContent = channel.name;
  byId("sampled").textContent = channel.sampled;
  draw("signals", [...behind, line("measured", "ink"), line("identified", "blue")], 340, { xaxis: time(""), yaxis: axis(channel.unit) });
  draw("residuals", [line("residual", "blue")], 220, {
    xaxis: time("held-out seconds, forecasts end to end"), yaxis: axis(`error, ${channel.unit}`, { zeroline: true }),
    margin: { l: 70, r: 10, t: 4, b: 44 },
  });
  byId("horizon").hidden = !channel.horizon.length;
  const growth = { x: channel.horizon.map((h) => h[0]), y: channel.horizon.map((h) => h[1]), line: { color: colour("blue") } };
  const tickvals = [0.001, 0.01, 0.1, 1, 10, 100].flatMap((decade) => [decade, 2 * decade, 5 * decade]);
  draw("horizon", [growth], 240, {
    xaxis: axis("seconds ahead", { type: "log", tickvals }), yaxis: axis(`RMS error, ${channel.unit}`, { rangemode: "tozero" }),
  });
}

const wholeTime = () => [0, channel.pieces.at(-1)?.time.at(-1) ?? 1];

function shareZoom(change) {
  if (change["xaxis.autorange"]) zoom = null;
  else if ("xaxis.range[0]" in change) zoom = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  else if (change["xaxis.range"]) zoom = change["xaxis.range"];
  else return;
  for (const id of ["signals", "residuals"]) Plotly.update(id, {}, { "xaxis.range": [...(zoom ?? wholeTime())] });
}

function choose(row) {
  channel = data.channels[row.dataset.channel];
  for (const other of row.parentNode.rows) other.ariaCurrent = other === row ? "true" : null;
  if (data.joints[channel.joint]) byId("joint").selectedIndex = channel.joint;
}

function sortBy(header) {
  const descending = header.ariaSort ? header.ariaSort === "ascending" : header.cellIndex > 0;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = descending ? "descending" : "ascending";
  const body = byId("channels").tBodies[0];
  const value = (row) => row.cells[header.cellIndex].dataset.value;
  const order = header.cellIndex ? (a, b) => value(a) - value(b) : (a, b) => value(a).localeCompare(value(b));
  body.append(...[...body.rows].sort((a, b) => (descending ? order(b, a) : order(a, b))));
}

function drawFriction() {
  const joint = data.joints[byId("joint").selectedIndex];
  for (const [name, panel] of Object.entries(joint.panels)) {
    const points = { x: panel.points[0], y: panel.points[1], name: "logged", mode: "markers", marker: { color: colour("ink"), size: 4, opacity: 0.45 } };
    const law = { x: panel.law[0], y: panel.law[1], name: "fitted law", mode: "lines", line: { color: colour("blue"), width: 2.5 } };
    const label = name === "speed" ? "friction" : "friction against the motion";
    draw(`by-${name}`, [points, law], 300, {
      showlegend: name === "speed", legend: { x: 0.02, y: 1 }, // inside, since the toolbar fills a narrow plot's top
      xaxis: axis(`${panel.quantity}, ${panel.unit}`), yaxis: axis(`${label}, ${joint.unit}`, { zeroline: true, rangemode: "tozero" }),
    });
  }
}

function drawTorques() {
  const joint = data.torques[byId("torque-joint").selectedIndex];
  const line = (name, y, color) => ({ x: joint.time, y, name, mode: "lines", line: { color: colour(color), width: 1.3 } });
  const needed = joint.needed.map((torque, k) => (joint.counts[k] ? torque : null));
  draw("torques", [line("logged", joint.logged, "ink"), line("needed by the model", needed, "blue")], 300, {
    showlegend: true, xaxis: axis("held-out seconds, end to end"), yaxis: axis(joint.unit),
  });
}

function drawFeet() {
  const { time, feet } = data.feet;
  const xaxis = (title) => axis(title, { range: [time[0], time.at(-1)] });
  const colours = ["blue", "orange", "ink", "green"];
  const forces = feet.flatMap((foot, k) => {
    const line = { color: colour(colours[k % colours.length]), width: 1.4 }, name = text(foot.name);
    return [
      { x: time, y: foot.normal, name, legendgroup: name, mode: "lines", line },
      { x: time, y: foot.along, name: `${name}, along the floor`, legendgroup: name, showlegend: false, mode: "lines", line: { ...line, dash: "dot" } },
    ];
  });
  draw("feet", forces, 300, { showlegend: true, xaxis: xaxis(""), yaxis: axis("% of the weight; dotted along the floor") });
  const colorscale = [[0, colour("paper")], [0.5, colour("blue")], [1, colour("orange")]];
  const states = { type: "heatmap", x: time, y: feet.map((foot) => text(foot.name)), z: feet.map((foot) => foot.state), zmin: 0, zmax: 2, ygap: 4 };
  draw("footfalls", [{ ...states, colorscale, showscale: false, hoverinfo: "skip" }], 70 + 24 * feet.length, {
    xaxis: xaxis("seconds; blue where a foot stands, orange where it slides"), yaxis: axis("", { autorange: "reversed", ticks: "" }),
    margin: { l: 70, r: 10, t: 4, b: 44 },
  });
}

function drawCorrelation() {
  const names = data.correlation.names.map(text), font = { size: names.length > 45 ? 8 : 11 };
  const isNarrow = byId("correlation").clientWidth < 600;
  const colorscale = [[0, colour("blue")], [0.5, colour("paper")], [1, colour("orange")]];
  const map = { type: "heatmap", z: data.correlation.matrix, x: names, y: names, zmin: -1, zmax: 1, colorscale };
  draw("correlation", [map], isNarrow ? 320 : Math.min(120 + 16 * Math.max(names.length, 6), 1100), {
    xaxis: axis("columns in the order of the rows", { showticklabels: false, ticks: "" }),
    yaxis: axis("", { autorange: "reversed", dtick: 1, tickfont: font, showticklabels: !isNarrow, ticks: "" }),
  });
  const floor = 1e-3, values = data.singular.map((value) => Math.max(value, floor));
  draw("singular", [{ x: values.map((_, k) => k + 1), y: values, mode: "markers", marker: { color: colour("blue") } }], 200, {
    xaxis: axis("direction", { dtick: Math.ceil(values.length / 10) }), yaxis: axis("singular value", { type: "log", dtick: 1 }),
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
    showlegend: true, xaxis: axis("step"), yaxis: axis("error, % of the spread", { rangemode: "tozero" }),
  });
}

function drawChosen() {
  if (channel) drawChannel();
  if (data.joints.length) drawFriction();
}

for (const button of document.querySelectorAll(".paste button")) {
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected"; // the newer API is refused in MLflow's frame
  };
}
if (data.joints.length) {
  data.joints.forEach((joint) => byId("joint").add(new Option(joint.name)));
  byId("joint").onchange = drawFriction;
}
if (data.torques.length) {
  data.torques.forEach((joint) => byId("torque-joint").add(new Option(joint.name)));
  byId("torque-joint").onchange = drawTorques;
}
if (channel) {
  const table = byId("channels");
  choose(table.tBodies[0].rows[0]);
  table.tHead.onclick = (event) => sortBy(event.target.closest("th"));
  table.tBodies[0].onclick = (event) => {
    choose(event.target.closest("tr"));
    drawChosen();
  };
}
keepDrawn(() => {
  drawChosen();
  if (data.correlation.names.length) drawCorrelation();
  drawConvergence();
  if (data.feet) drawFeet();
  if (data.torques.length) drawTorques();
});
if (channel) for (const id of ["signals", "residuals"]) byId(id).on("plotly_relayout", shareZoom);
