function drawParameter(parameter, k) {
  const dots = (failed, tone, symbol) => ({
    x: parameter.values.filter((_, i) => parameter.failed[i] === failed),
    y: parameter.returns.filter((_, i) => parameter.failed[i] === failed),
    mode: "markers", name: failed ? "failed" : "", marker: { color: colour(tone), symbol, size: 4, opacity: 0.55 },
  });
  const [x0, x1] = parameter.range;
  const range = { type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: colour("pale"), line: { width: 0 }, layer: "below" };
  draw(`parameter-${k}`, [dots(0, "blue", "circle"), dots(1, "red", "x")], 250, {
    showlegend: false, shapes: [range], margin: { l: 50, r: 10, t: 6, b: 44 }, xaxis: axis(parameter.unit), yaxis: axis("return"),
  });
}

function drawTiming() {
  const tones = ["ink", "blue", "orange", "green"];
  const lines = data.timing.map((curve, k) => ({
    name: curve.fault, x: [0, ...curve.latency], y: [data.on_time, ...curve.returns], text: ["", ...curve.labels],
    mode: "lines+markers", line: { color: colour(tones[k]), dash: k ? "solid" : "dash" },
  }));
  draw("timing", lines, 320, { xaxis: axis("mean latency added, ms"), yaxis: { ...axis("mean return"), rangemode: "tozero" } });
}

keepDrawn(() => {
  data.parameters.forEach(drawParameter);
  drawTiming();
});
