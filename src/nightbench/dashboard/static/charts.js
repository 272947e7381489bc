// Plotly, in the page's own colours.
"use strict";

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star"];
const tone = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const isNarrow = () => innerWidth < 720;
const stamp = seconds => new Date(seconds * 1000).toISOString().slice(0, 23);

// Plotly reads tags and links in any text.
const plain = text => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clipped = (text, most) => text.length > most ? `${text.slice(0, most - 1)}\u2026` : text;
const hover = lines => lines.filter(Boolean).map(line => plain(clipped(line, isNarrow() ? 44 : 90))).join("<br>");

// Words that all labels have tell none apart.
function withoutShared(labels) {
  const parts = labels.map(label => label.split(" "));
  const shared = parts[0].filter(part => parts.length > 1 && parts.every(each => each.includes(part)));
  return parts.map(each => each.filter(part => !shared.includes(part)).join(" "));
}

// The same hue as in the PNGs, and paler on a dark page.
function colourOf(provider) {
  const paler = part => Math.round(0.3 * 255 + 0.7 * parseInt(part, 16)).toString(16);
  return matchMedia("(prefers-color-scheme: dark)").matches ? colours.get(provider).replace(/\w\w/g, paler) : colours.get(provider);
}

function providerStyle(provider) {
  const color = colourOf(provider), order = [...colours.keys()].indexOf(provider);
  return {name: plain(provider || "(none)"), hoverinfo: "text", line: {color, width: 1.5}, marker: {color, size: 7, symbol: SYMBOLS[order % SYMBOLS.length]}};
}

// A point's `customdata` is where a click on it leads.
function chart(label, traces, {xaxis, yaxis, height = isNarrow() ? 380 : 460, ...rest}) {
  const node = el("div", {className: "chart", role: "figure", ariaLabel: label});
  node.style.height = `${height}px`;
  const axis = ({title, ...own}) => ({
    title: {text: plain(title ?? ""), standoff: 8, font: {size: 13}}, automargin: true, zeroline: false, gridcolor: tone("card"),
    linecolor: tone("rule"), showline: true, exponentformat: "none", fixedrange: isNarrow(), ...own,
  });
  const moments = new Set(traces.flatMap(trace => trace.x));
  if (xaxis.type === "date" && moments.size === 1) {  // Plotly would show two milliseconds
    const middle = Date.parse(`${[...moments][0]}Z`) / 1000;
    xaxis = {...xaxis, range: [-3, 3].map(days => stamp(middle + days * 86400))};
  }
  if (xaxis.type === "date" && isNarrow()) xaxis = {...xaxis, nticks: 3, tickangle: 0};
  node.draw = async () => {
    await load(site.plotly);
    await Plotly.newPlot(node, traces, {
      xaxis: axis(xaxis), yaxis: axis(yaxis), height, hovermode: "closest", showlegend: true,
      paper_bgcolor: tone("page"), plot_bgcolor: tone("page"), margin: {l: 10, r: 16, t: 10, b: 10},
      font: {color: tone("text"), family: "system-ui, sans-serif", size: 13},
      hoverlabel: {bgcolor: tone("card"), bordercolor: tone("rule"), font: {color: tone("text")}, align: "left"},
      legend: {orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal"}, ...rest,
    }, {responsive: true, displayModeBar: false, typesetMath: false});
    node.on("plotly_click", ({points: [point]}) => { if (point.customdata) location.href = point.customdata; });
  };
  return node;
}
