// The profiler of the selected network. Its modules are those of the .html export.

import { createCard, createElement, createErrorAlert, setChildren, showError } from "./elements.js";
import { createProfiler } from "./profiler_view.js";
import { fetchJson, getStudyPath } from "./requests.js";

/** `getSelection` returns the current { networkName, modelInfo }. Call `refresh` when either has changed. */
export function createProfilerPanel(studyName, getSelection) {
  const [alert, view] = [createErrorAlert(), createElement("div")];
  const element = createCard("Profiler", alert, view);
  let latestRequestId = 0;

  async function refresh() {
    const [requestId, { networkName }] = [++latestRequestId, getSelection()];
    view.ariaBusy = "true";
    const path = getStudyPath(studyName, `/profiler?${new URLSearchParams({ pick: networkName })}`);
    const response = await fetchJson(path).catch((error) => ({ error }));
    if (requestId !== latestRequestId) return;
    view.ariaBusy = "false";
    alert.hidden = true;
    setChildren(view, !response.error && createProfiler(response).element);
    if (response.error) showError(alert, response.error.message);
  }

  return { element, refresh };
}
