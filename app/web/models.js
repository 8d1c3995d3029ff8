// Each model's validation curve, confusion matrix and reliability plot.

import { axis, chart, colour, series, show } from "./charts.js";
import { byId, element, figure, number, scrolling, table, text } from "./dom.js";

const MOST_CLASSES = 40;
const shown = (value) => (typeof value === "number" ? number(value) : text(value));
const listed = (parameters) =>
  Object.entries(parameters)
    .filter(([name, value]) => value !== null && name !== "reason")
    .map(([name, value]) => `${name} ${shown(value)}`)
    .join(", ");

function curve({ curve, scoring, score, baseline }) {
  const varies = (name) => new Set(curve.map(({ parameters }) => text(parameters[name]))).size > 1;
  const names = Object.keys(curve[0].parameters);
  const numeric = ["k", "C", "var_smoothing", "alpha"].filter((name) => names.includes(name));
  const across = numeric.find(varies) ?? numeric[0];
  const others = names.filter((name) => name !== across && varies(name));
  const lines = Map.groupBy(curve, ({ parameters }) =>
    others.map((name) => (name === "gamma" ? "γ " : "") + shown(parameters[name])).join(", "),
  );
  const datasets = [...lines].map(([label, trials], i) => {
    const data = trials.map(({ parameters, score }) => ({ x: parameters[across], y: score })).sort((a, b) => a.x - b.x);
    return {
      label,
      data,
      borderColor: series(i),
      backgroundColor: series(i),
      borderWidth: 1.5,
      pointRadius: 2,
      showLine: true,
    };
  });
  const scales = { x: axis(across, { type: "logarithmic", ticks: { maxTicksLimit: 6 } }), y: axis(scoring) };
  return chart(
    "Validation",
    `${number(score)} against a baseline of ${number(baseline)}`,
    "scatter",
    { datasets },
    { scales },
  );
}

function confusion({ confusion, classes }) {
  const labels = classes.map(({ label }) => text(label).slice(0, 12));
  const matrix = table(
    ["", ...labels],
    confusion.map((row, i) => [labels[i], ...row.map((count) => number(Math.round(count)))]),
  );
  matrix.className = "matrix";
  confusion.forEach((row, i) =>
    row.forEach((count, j) =>
      matrix.rows[i + 1].cells[j + 1].style.setProperty("--share", count / (classes[i].rows || 1)),
    ),
  );
  return figure("Confusion", "True class by predicted class", scrolling(matrix));
}

function reliability({ reliability, calibration_error, calibration_error_before }) {
  const data = reliability.map(({ confidence, accuracy }) => ({ x: confidence, y: accuracy }));
  const pointRadius = reliability.map(({ share }) => 2 + 6 * Math.sqrt(share));
  const datasets = [
    { label: "model", data, pointRadius, borderColor: series(0), backgroundColor: series(0), showLine: true },
    {
      label: "perfect",
      data: [
        { x: 0, y: 0 },
        { x: 1, y: 1 },
      ],
      borderColor: colour("muted"),
      borderDash: [4, 4],
      borderWidth: 1,
      pointRadius: 0,
      showLine: true,
    },
  ];
  const before = calibration_error_before == null ? "" : `, from ${number(calibration_error_before)}`;
  const scales = { x: axis("confidence", { min: 0, max: 1 }), y: axis("accuracy", { min: 0, max: 1 }) };
  return chart(
    "Reliability",
    `Calibration error ${number(calibration_error)}${before}`,
    "scatter",
    { datasets },
    { scales },
  );
}

function model([name, { kind, parameters, validation, not_fitted }]) {
  const cards = validation
    ? [
        curve(validation),
        validation.confusion?.length <= MOST_CLASSES && confusion(validation),
        validation.reliability && reliability(validation),
      ]
    : [];
  const about = not_fitted ?? `${kind}: ${listed(parameters)}${validation ? "" : ". It has too few rows to validate."}`;
  return element(
    "section",
    {},
    element("h3", {}, `Model ${name}`),
    element("p", { className: "muted" }, about),
    element("div", { className: "grid" }, cards.filter(Boolean)),
  );
}

export const showModels = (models) => show(byId("models"), Object.entries(models).map(model));
