// Building the page. Strings only ever become text nodes, so users' text is never read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat());
  return made;
}

export const text = (value) => (typeof value === "string" ? value : value == null ? "" : JSON.stringify(value));

export const number = (value) =>
  value == null
    ? "n/a"
    : Number(value.rawJSON ?? value).toLocaleString(
        "en",
        (value.rawJSON ?? value) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
      );

export const percent = (share) => `${number(100 * share)}%`;

export const facts = (pairs) =>
  pairs.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));

export function table(header, rows) {
  const head = element(
    "tr",
    {},
    header.map((name) => element("th", { scope: "col" }, name)),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      row.map((cell) => element("td", {}, cell)),
    ),
  );
  return element("table", {}, element("thead", {}, head), element("tbody", {}, body));
}

export const scrolling = (content) => element("div", { className: "scroll", tabIndex: 0 }, content);

export const figure = (title, note, content, more = "") =>
  element(
    "figure",
    { className: `card ${more}` },
    element("figcaption", {}, title, element("small", {}, note)),
    content,
  );
