// The list of collections, and keeping the chosen one's page up to date.

import { call, fetchText, useKey } from "./api.js";
import { show } from "./charts.js";
import { showDiagnosis } from "./diagnostics.js";
import { byId, element, facts, number } from "./dom.js";
import { showModels } from "./models.js";
import { play } from "./playground.js";
import { noteTraffic, resetTraffic } from "./traffic.js";

const POLL_MS = 2000;
const drawn = new Map();
let chosen = null;
let measuring = 0;
let measuredRows = null;
let redrawDiagnosis = () => {};

// Redraws only what has changed, so that polling takes no one's focus or selection.
function whenChanged(part, value, draw) {
  if (drawn.get(part) !== JSON.stringify(value)) draw();
  drawn.set(part, JSON.stringify(value));
}

function complain(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}

function health({ settled, index }) {
  if (index.measured_recall < index.recall - 0.005) return "recall is low";
  return settled ? "ready" : "indexing";
}

function showList(collections, unreadable) {
  const entries = [
    ...collections.map((each) => [each.name, `${number(each.count)} rows, ${health(each)}`]),
    ...unreadable.map((name) => [name, "cannot be opened"]),
  ];
  whenChanged(
    "names",
    entries.map(([name]) => name),
    () =>
      byId("collections").replaceChildren(
        ...entries.map(([name]) => element("li", {}, element("a", { href: `#${name}` }, name, element("small")))),
      ),
  );
  byId("collections")
    .querySelectorAll("a")
    .forEach((link, i) => {
      link.lastChild.textContent = entries[i][1];
      link.ariaCurrent = entries[i][0] === chosen ? "page" : null;
    });
}

function showFacts(collection, rate) {
  const { count, dim, metric, scale, reduce, hubness_correction, index, memory_bytes } = collection;
  const pairs = [
    ["rows", number(count)],
    ["features", number(dim) + (reduce ? ` → ${reduce}` : "")],
    ["metric", metric],
    ["scale", scale],
    ["correction", hubness_correction],
    ["index", index.kind],
    ["recall", `${index.measured_recall} for a target of ${index.recall}`],
    ["memory", `${number(Number((memory_bytes / 1e6).toPrecision(3)))} MB`],
    ["queries a second", number(Math.round(rate))],
    ["health", health(collection)],
  ];
  whenChanged("facts", [pairs, index.reason], () => {
    byId("facts").replaceChildren(...facts(pairs));
    byId("reason").textContent = `Index: ${index.reason}.`;
  });
}

async function measure() {
  const turn = ++measuring;
  measuredRows = null;
  byId("stale").hidden = true;
  redrawDiagnosis = () => {};
  [byId("findings"), byId("measures")].forEach((holder) => show(holder));
  byId("progress").textContent = "Measuring…";
  try {
    const [diagnosis, points] = await Promise.all(
      ["diagnostics", "diagnostics/map"].map((path) => call(path, { collection: chosen })),
    );
    if (turn !== measuring) return;
    byId("progress").textContent = "";
    redrawDiagnosis = () => showDiagnosis(diagnosis, points, apply);
    redrawDiagnosis();
  } catch (error) {
    if (turn === measuring) byId("progress").textContent = `Not measured: ${error.message}.`;
  }
}

async function apply(fix) {
  const buttons = byId("findings").querySelectorAll("button");
  byId("measure").focus();
  buttons.forEach((button) => (button.disabled = true));
  byId("progress").textContent = "Fitting…";
  try {
    await call("fit", fix);
    drawn.delete("space");
    await refresh();
  } catch (error) {
    byId("progress").textContent = `Not applied: ${error.message}.`;
    byId("sign-in").hidden = error.status !== 403;
    buttons.forEach((button) => (button.disabled = false));
  }
}

async function refresh() {
  try {
    const [{ collections, unreadable }, metrics] = await Promise.all([call("collections"), fetchText("metrics")]);
    const collection = collections.find(({ name }) => `#${name}` === location.hash) ?? collections[0];
    const [fresh, name] = [collection?.name !== chosen, collection?.name ?? null];
    chosen = name;
    complain(null);
    showList(collections, unreadable);
    byId("empty").hidden = Boolean(collection);
    byId("collection").hidden = !collection;
    if (!collection) return true;
    if (fresh) {
      byId("name").textContent = name;
      byId("results").replaceChildren();
      resetTraffic();
    }
    const { dim, metric, p, scale, weights, reduce, hubness_correction, collapse_duplicates, count } = collection;
    whenChanged(
      "space",
      [name, dim, metric, p, scale, weights, reduce, hubness_correction, collapse_duplicates],
      measure,
    );
    measuredRows ??= count;
    byId("stale").hidden = count === measuredRows;
    showFacts(collection, noteTraffic(metrics, collection.index.measured_recall));
    whenChanged("models", collection.models, () => showModels(collection.models));
    return true;
  } catch (error) {
    if (error.status === 401 && byId("sign-in").hidden) {
      byId("sign-in").hidden = false;
      byId("key").focus();
    } else if (error.status !== 401) complain(error);
    return false;
  }
}

byId("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  byId("key").value = "";
  if (await refresh()) byId("sign-in").hidden = true;
  else complain(new Error("That key was not accepted."));
};
byId("playground").onsubmit = (event) => {
  event.preventDefault();
  play(chosen);
};
byId("measure").onclick = measure;
addEventListener("hashchange", refresh);
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  drawn.delete("models");
  resetTraffic();
  redrawDiagnosis();
  refresh();
};

for (;;) {
  if (!document.hidden || !chosen) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
