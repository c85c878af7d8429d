"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads a subset of HTML in its labels, and names are the user's text.
const text = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axis = (title, more = {}) => ({
  title: { text: text(title) }, automargin: true, zeroline: false, gridcolor: colour("rule"), exponentformat: "none", ...more,
});

function draw(id, traces, height, layout) {
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  const base = {
    height, legend, margin: { l: 70, r: 10, t: 34, b: 44 }, font: { size: 12, color: colour("ink") },
    paper_bgcolor: colour("paper"), plot_bgcolor: colour("paper"),
  };
  // The page is laid out for paper before Plotly could resize by itself, so both sizes are given.
  const plot = byId(id), isOnPaper = document.documentElement.classList.contains("on-paper");
  plot.style.height = `${height}px`;
  const size = isOnPaper ? { width: plot.clientWidth, autosize: false } : { autosize: true };
  return Plotly.react(id, traces, { ...base, ...layout, ...size }, { responsive: !isOnPaper, displaylogo: false, showSendToCloud: false });
}

// Draws now, and again whenever the colours or the paper change. On paper, nothing stays folded away.
function keepDrawn(drawAll) {
  let folded = [];
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("details:not([open]):not(.why)")];
    folded.forEach((details) => (details.open = true));
    document.documentElement.classList.add("on-paper");
    drawAll();
  });
  addEventListener("afterprint", () => {
    folded.forEach((details) => (details.open = false));
    document.documentElement.classList.remove("on-paper");
    drawAll();
  });
  drawAll();
}
