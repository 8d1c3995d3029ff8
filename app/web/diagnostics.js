// Findings, the map, and the charts of hubness and concentration.

import { axis, chart, colour, histogram, series, show } from "./charts.js";
import { byId, element, facts, number, percent, text } from "./dom.js";

const MOST_COLOURS = 12;

function finding({ message, fix, before, after }, apply) {
  const change = (name) =>
    Math.abs(after[name] - before[name]) / (Math.abs(after[name]) + Math.abs(before[name]) + 0.1);
  const names = Object.keys(before).sort((a, b) => (b === "agreement") - (a === "agreement") || change(b) - change(a));
  const figures = names
    .slice(0, 4)
    .map((name) => [name.replaceAll("_", " "), `${number(before[name])} → ${number(after[name])}`]);
  const button = element("button", { ariaLabel: `Apply the fix for: ${message}`, onclick: () => apply(fix) }, "Apply");
  const body = element("code", {}, `POST /fit ${JSON.stringify(fix).slice(0, 300)}`);
  return element(
    "article",
    { className: "card finding" },
    element("p", {}, message),
    element("dl", { className: "facts" }, facts(figures)),
    body,
    button,
  );
}

function map({ points }) {
  const groups = Map.groupBy(points, ({ label }) => text(label));
  const plain = groups.size > MOST_COLOURS ? [["", points]] : [...groups].sort();
  const datasets = plain.map(([label, data], i) => ({
    label: label.slice(0, 24) || "rows",
    data,
    backgroundColor: series(i),
    borderWidth: 0,
    pointRadius: 2.2,
    order: 1,
  }));
  const hubs = points.filter(({ hub }) => hub);
  datasets.push({
    label: "hubs",
    data: hubs,
    borderColor: colour("text"),
    backgroundColor: "transparent",
    pointRadius: 5.5,
    borderWidth: 1.2,
  });
  const label = ({ raw }) => `${text(raw.id).slice(0, 60)}: a neighbour of ${raw.count}`;
  const hidden = { ticks: { display: false }, grid: { display: false } };
  const options = { scales: { x: hidden, y: hidden }, plugins: { tooltip: { callbacks: { label } } } };
  const note = `${number(points.length)} rows on two principal components; ${hubs.length} hubs are ringed`;
  return chart("Map", note, "scatter", { datasets }, options, "tall");
}

function shares(named) {
  const top = Object.entries(named)
    .sort((a, b) => b[1] - a[1])
    .slice(0, 8);
  const data = {
    labels: top.map(([name]) => name.slice(0, 24)),
    datasets: [{ data: top.map(([, share]) => 100 * share), backgroundColor: series(0) }],
  };
  const scales = { x: axis("% of the distance"), y: { grid: { display: false }, ticks: { autoSkip: false } } };
  return chart("Feature shares", `The largest is ${percent(top[0][1])}`, "bar", data, { indexAxis: "y", scales });
}

export function showDiagnosis({ hubness, concentration, findings }, points, apply) {
  const healthy = element("p", { className: "card good" }, "Nothing to repair: no fix that was tried would help.");
  show(byId("findings"), findings.length ? findings.map((each) => finding(each, apply)) : healthy);
  const basis = (measure) =>
    measure.exact ? "exactly" : `with ${number(measure.queries)} queries among ${number(measure.rows)} rows`;
  const figures = facts([
    ["skewness", number(hubness.skewness)],
    ["never retrieved", percent(hubness.antihub_share)],
    ["slots held by hubs", percent(hubness.hub_share)],
    ["contrast", number(concentration.contrast)],
    ["intrinsic dimension", number(concentration.intrinsic_dimension)],
  ]);
  const method = `Hubness was measured ${basis(hubness)}, and concentration ${basis(concentration)}.`;
  show(
    byId("measures"),
    map(points),
    histogram(
      "k-occurrence",
      "A long tail means hubs",
      hubness.histogram,
      `times among the ${hubness.k} nearest`,
      "rows",
    ),
    histogram("Distances", "A narrow peak means concentration", concentration.histogram, "distance", "pairs"),
    shares(concentration.feature_shares),
    element(
      "div",
      { className: "card" },
      element("dl", { className: "facts" }, figures),
      element("p", { className: "muted" }, method),
    ),
  );
}
