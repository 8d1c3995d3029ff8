// Queries a second and measured recall, over the last two minutes.

import { axis, chart, colour, series, show } from "./charts.js";
import { byId } from "./dom.js";

const SECONDS = 120;
let points = [];
let last = null;

export function resetTraffic() {
  points = [];
  const line = (label, borderColor, yAxisID) => ({
    label,
    borderColor,
    yAxisID,
    data: [],
    pointRadius: 0,
    borderWidth: 2,
  });
  const datasets = [line("queries a second", series(0), "y"), line("recall", colour("good"), "recall")];
  const scales = {
    x: axis("seconds ago", { type: "linear", min: 0, max: SECONDS, reverse: true }),
    y: { beginAtZero: true, suggestedMax: 10 },
    recall: { position: "right", suggestedMin: 0.9, max: 1, grid: { display: false } },
  };
  show(
    byId("traffic"),
    chart("Live", "Searches on the whole server, and this collection's recall", "line", { datasets }, { scales }),
  );
}

// Returns the latest rate.
export function noteTraffic(metrics, recall) {
  const now = { time: performance.now() / 1000, total: Number(/^nearwise_search_queries_sum (\S+)/m.exec(metrics)[1]) };
  const rate = last ? Math.max(now.total - last.total, 0) / (now.time - last.time) : 0;
  last = now;
  points = [...points.filter(({ time }) => now.time - time < SECONDS), { time: now.time, values: [rate, recall] }];
  const drawn = Chart.getChart(byId("traffic").querySelector("canvas"));
  drawn?.data.datasets.forEach(
    (each, i) => (each.data = points.map(({ time, values }) => ({ x: now.time - time, y: values[i] }))),
  );
  drawn?.update();
  return rate;
}
