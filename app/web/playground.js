// Trying a query.

import { call, parse } from "./api.js";
import { byId, element, number, scrolling, table, text } from "./dom.js";

function json(source, what) {
  try {
    return parse(source);
  } catch {
    throw new Error(`${what} is not valid JSON.`);
  }
}

async function search(collection, { from, query, k, filter }) {
  const body = { collection, k: Number(k), include: ["label", "target", "metadata"] };
  if (filter.trim()) body.filter = json(filter, "The filter");
  if (from === "vector")
    return call("query", { ...body, vector: json(`[${query.replace(/^\s*\[|\]\s*$/g, "")}]`, "The vector") });
  const { rows } = await call(`collections/${collection}/rows/get`, { limit: 1, include: [] });
  return call("query", { ...body, ids: [typeof rows[0]?.id === "string" ? query : json(query, "The id")] });
}

export async function play(collection) {
  try {
    const {
      results: [found],
      exact,
    } = await search(collection, Object.fromEntries(new FormData(byId("playground"))));
    const columns = {
      id: found.ids,
      distance: found.distances.map(number),
      score: found.scores?.map(number),
      label: found.labels,
      target: found.targets,
      metadata: found.metadata,
    };
    const used = Object.entries(columns).filter(([, values]) =>
      values?.some((value) => !["", "{}"].includes(text(value))),
    );
    const rows = found.ids.map((_, i) => used.map(([, values]) => text(values[i])));
    const note = element(
      "p",
      { className: "muted" },
      `${rows.length} rows, by ${exact ? "exact" : "approximate"} search`,
    );
    byId("results").replaceChildren(
      element(
        "div",
        { className: "card" },
        note,
        scrolling(
          table(
            used.map(([name]) => name),
            rows,
          ),
        ),
      ),
    );
  } catch (error) {
    byId("results").replaceChildren(element("p", { className: "problem" }, error.message));
  }
}
