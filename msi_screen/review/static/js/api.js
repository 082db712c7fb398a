// Talks to the server. URLs are relative, so they carry the token and work behind a proxy.

export const queryOf = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, v]) => (v ?? "") !== "")).toString();

export const apiUrl = (path, values = {}) => `api/${path}?${queryOf(values)}`;

export const slideUrl = (path, caseId, slide, values = {}) =>
  apiUrl(path, { case: caseId, slide: slide.id, version: slide.version, ...values });

export async function fetchJson(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. Is msi-screen review still running?");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const detail = isJson ? (await response.json()).detail : await response.text();
  throw new Error(detail.charAt(0).toUpperCase() + detail.slice(1));
}

export const postJson = (url, body) =>
  fetchJson(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
