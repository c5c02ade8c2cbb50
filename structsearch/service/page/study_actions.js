// The buttons that stop, resume, extend, finish and delete a study.

import { createButtonRow, createElement, createSelect, withErrorAlert } from "./elements.js";
import { TIME_LIMITS } from "./option_controls.js";
import { fetchJson, getStudyPath } from "./requests.js";

const TRIAL_COUNTS = [10, 30, 100, 300];

export function createStudyActions(studyName, alert, { onChanged, onDelete }) {
  const extensionSelect = createSelect({ "aria-label": "How much longer" }, [
    ...TIME_LIMITS.map(([timeLimit, label]) => [JSON.stringify({ time_limit: timeLimit }), label]),
    ...TRIAL_COUNTS.map((trials) => [JSON.stringify({ trials }), `${trials} trials`]),
  ]);

  function createButton(label, route, getBody, attributes = {}) {
    const onclick = withErrorAlert(alert, async () => {
      await fetchJson(getStudyPath(studyName, route), "POST", getBody());
      await onChanged();
    });
    return createElement("button", { onclick, ...attributes }, label);
  }

  const stopButton = createButton("Stop", "/stop", () => ({}));
  const finishButton = createButton("Finish now", "/resume", () => ({ finish: true }), { class: "primary" });
  const resumeButton = createButton("Resume", "/resume", () => ({}));
  const extendControl = createElement("span", { class: "joined" },
    createButton("Search longer", "/resume", () => JSON.parse(extensionSelect.value)), extensionSelect);
  const deleteButton = createElement("button", { class: "danger", onclick: withErrorAlert(alert, onDelete) }, "Delete");

  function update({ state, trials }) {
    const isRunning = state === "running";
    stopButton.hidden = !isRunning;
    resumeButton.hidden = isRunning || state === "finished";
    finishButton.hidden = resumeButton.hidden || trials === 0;
    extendControl.hidden = deleteButton.hidden = isRunning;
    element.hidden = false;
  }

  const element = createButtonRow(stopButton, finishButton, resumeButton, extendControl, deleteButton);
  element.hidden = true;
  return { element, update };
}
