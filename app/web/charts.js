// Chart.js, in the page's colours.

import { element, figure, number } from "./dom.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const series = (i) => (i ? `hsl(${(216 + i * 137.5) % 360} 55% 55%)` : colour("accent"));

export const axis = (title, more = {}) => ({ title: { display: true, text: title }, ...more });

export function chart(title, note, type, data, options, more) {
  Object.assign(Chart.defaults, { color: colour("muted"), borderColor: colour("line"), animation: false });
  const canvas = element("canvas", { role: "img", ariaLabel: `${title}. ${note}` });
  const made = figure(title, note, element("div", { className: "plot" }, canvas), more);
  const legend = { display: data.datasets.length > 1, labels: { boxWidth: 10, boxHeight: 10 } };
  const plugins = { legend, ...options.plugins };
  // A chart takes its size from the page, so it is drawn once its card is there.
  queueMicrotask(
    () =>
      canvas.isConnected &&
      new Chart(canvas, { type, data, options: { ...options, plugins, maintainAspectRatio: false } }),
  );
  return made;
}

export function histogram(title, note, { edges, counts }, across, up) {
  const bars = { data: counts, backgroundColor: series(0), barPercentage: 1, categoryPercentage: 0.92 };
  const x = axis(across, { grid: { display: false }, ticks: { maxTicksLimit: 7, maxRotation: 0 } });
  return chart(
    title,
    note,
    "bar",
    { labels: edges.slice(0, -1).map(number), datasets: [bars] },
    { scales: { x, y: axis(up) } },
  );
}

export function show(holder, ...children) {
  holder.querySelectorAll("canvas").forEach((canvas) => Chart.getChart(canvas)?.destroy());
  holder.replaceChildren(...children.flat());
}
