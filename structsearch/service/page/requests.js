// HTTP requests to the service. The browser adds the cookie, so no script ever holds the token.

import { createElement } from "./elements.js";

const OBJECT_URL_LIFETIME_MS = 60_000;
// With this header the service's messages name the page's controls instead of command-line options.
const PAGE_HEADERS = { "structsearch-interface": "page" };
// For responses without a `detail`, such as those of a reverse proxy.
const STATUS_MESSAGES = {
  413: "The upload is larger than the proxy in front of the service allows. Save fewer rows or columns.",
  502: "The service does not answer. Unfinished searches carry on when it is started again.",
};

export const getStudyPath = (studyName, suffix = "") => `studies/${encodeURIComponent(studyName)}${suffix}`;

export const getStudyHash = (studyName) => `#study=${encodeURIComponent(studyName)}`;

async function sendRequest(path, method = "GET", body = undefined) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = isJson ? { ...PAGE_HEADERS, "content-type": "application/json" } : PAGE_HEADERS;
  const response = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    const uploadMessage = "The service does not answer, or the file has changed since it was chosen. Choose the file again.";
    throw new Error(body instanceof FormData ? uploadMessage : STATUS_MESSAGES[502]);
  });
  if (response.ok) return response;
  const { status } = response;
  const { detail } = await response.json().catch(() => ({ detail: STATUS_MESSAGES[status] ?? `The service failed with status ${status}.` }));
  const message = status === 401 ? "The token has changed. Reload this page, and enter the new token." : detail;
  throw Object.assign(new Error(message), { status });
}

export async function fetchJson(path, method, body) {
  const response = await sendRequest(path, method, body);
  return response.status === 204 ? null : response.json();
}

/** Save the response as `fileName`, and return its notes. A plain link would save an error response as the file. */
export async function downloadFile(path, fileName, method, body) {
  const response = await sendRequest(path, method, body);
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  return JSON.parse(response.headers.get("structsearch-notes") ?? "[]");
}

/** Return an object URL of the response, which the caller revokes. */
export async function fetchObjectUrl(path, method, body) {
  return URL.createObjectURL(await (await sendRequest(path, method, body)).blob());
}

/** Build a multipart body from [name, value] pairs. Throws if its files exceed `maxMegabytes`. */
export function buildUpload(entries, maxMegabytes) {
  const body = new FormData();
  for (const [name, value] of entries) body.append(name, value);
  const megabytes = entries.reduce((sum, [, value]) => sum + (value.size ?? 0), 0) / 1e6;
  if (megabytes > maxMegabytes) throw new Error(`That is ${megabytes.toFixed(1)} MB, and the limit is ${maxMegabytes} MB. Save fewer rows.`);
  return body;
}
