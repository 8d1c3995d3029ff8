// Calls to the server. The key lasts as long as the tab.

export const useKey = (key) => sessionStorage.setItem("key", key.trim());

// An id past 2^53 keeps its digits, in both directions.
const whole = (_, value, { source } = {}) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? JSON.rawJSON(source) : value;

export const parse = (text) => JSON.parse(text, whole);

export async function fetchText(path, body) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const reply = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  const text = await reply.text();
  if (!reply.ok) throw Object.assign(new Error(JSON.parse(text).error.message), { status: reply.status });
  return text;
}

export const call = async (path, body) => parse(await fetchText(path, body));
