// The panel that trains a study's structures on another table, as a new study.

import { createCard, createElement, createErrorAlert, createField, createFieldGrid, createHint, withErrorAlert } from "./elements.js";
import { fetchJson, getStudyHash, getStudyPath } from "./requests.js";
import { createTableInput } from "./table_input.js";

function createRefitForm(studyName, serviceInfo) {
  const alert = createErrorAlert();
  const tableInput = createTableInput("Table for the new study", serviceInfo, () => { alert.hidden = true; });
  const nameInput = createElement("input", { autocomplete: "off" });

  async function startRefit() {
    const body = await tableInput.buildBody(nameInput.value ? [["study", nameInput.value]] : []);
    location.hash = getStudyHash((await fetchJson(getStudyPath(studyName, "/refit"), "POST", body)).name);
  }

  return createElement("div", {},
    tableInput.element,
    createFieldGrid(createField("Name of the new study", nameInput)),
    alert,
    createElement("button", { class: "primary", onclick: withErrorAlert(alert, startRefit) }, "Refit"));
}

export function createRefitPanel(studyName, serviceInfo) {
  const showForm = () => openButton.replaceWith(createRefitForm(studyName, serviceInfo));
  const openButton = createElement("button", { onclick: showForm }, "Set up a refit");
  const element = createCard("Refit on new rows",
    createHint("Trains the same structures on old and new rows together, as a new study. This study is kept."), openButton);
  element.hidden = true;
  return { element, update: (study) => { element.hidden = study.provisional; } };
}
