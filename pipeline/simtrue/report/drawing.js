"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const BLUE = "#1c62c4", PALE = "rgba(28,98,196,0.2)", ORANGE = "#e07b00", INK = "#1c2430";

// Plotly reads a subset of HTML in its labels, and names are the user's text.
const text = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axis = (title, more = {}) => ({ title: { text: text(title) }, automargin: true, zeroline: false, ...more });

function draw(id, traces, height, layout) {
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  const base = { height, margin: { l: 60, r: 10, t: 34, b: 44 }, font: { size: 12 }, legend };
  Plotly.react(id, traces, { ...base, ...layout }, { responsive: true, displaylogo: false, showSendToCloud: false });
}

