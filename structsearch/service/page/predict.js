// Predictions of the selected network, for typed inputs and for an uploaded table.

import { buildFileStem } from "./downloads.js";
import {
  createButtonRow, createCard, createDisclosure, createElement, createErrorAlert, createField, createFieldGrid, createHint,
  createNoteList, createSelect, createStatistic, createWarning, setChildren, showError, withErrorAlert,
} from "./elements.js";
import { createRecordImage, renderContributions } from "./explanation.js";
import { formatEpochDays, formatNumber, formatPercent } from "./formatting.js";
import { downloadFile, fetchJson, getStudyPath } from "./requests.js";
import { createTableInput } from "./table_input.js";

const INTERVAL_LEVEL = 0.9;
const MAX_LISTED_CLASSES = 5;

/** `getSelection` returns the current { networkName, modelInfo }. Call `refresh` when either has changed. */
export function createPredictPanel(studyName, serviceInfo, getSelection) {
  const timeColumn = getSelection().modelInfo.time_column;
  const tableForm = createTableForm(studyName, serviceInfo, getSelection);
  if (timeColumn) {
    const hint = createHint(`Give a table with '${timeColumn}', the inputs and their history. A forecast is for the rows past the last known target.`);
    return { element: createCard("Predict and forecast", hint, tableForm.element), refresh: tableForm.refresh };
  }
  const rowForm = createRowForm(studyName, getSelection);
  function refresh() {
    tableForm.refresh();
    rowForm.refresh();
  }
  return { element: createCard("Predict", rowForm.element, createDisclosure("Predict a whole table", tableForm.element)), refresh };
}

const getRequestOptions = ({ networkName, modelInfo }) => ({ pick: networkName, ...(modelInfo.intervals && { interval: INTERVAL_LEVEL }) });

function createInputControl(column) {
  if (column.levels) return createSelect({}, [...column.levels, ["", "(not known)"]], column.levels[column.typical]);
  if (column.is_date) return createElement("input", { type: "date", value: formatEpochDays(column.typical) });
  return createElement("input", { type: "number", step: "any", value: +column.typical.toPrecision(10), placeholder: "not known" });
}

function createInputField(column, control) {
  const range = control.type === "number" && `${formatNumber(column.low, 6)} to ${formatNumber(column.high, 6)}`;
  return createField(column.unit ? `${column.name} (${column.unit})` : column.name, control, range);
}

function getControlValue(control) {
  if (control.value === "") return null;
  return control.type === "number" ? control.valueAsNumber : control.value;
}

function createRowForm(studyName, getSelection) {
  const [alert, output] = [createErrorAlert(), createElement("div", { class: "statistics", role: "status" })];
  const contributions = createElement("div");
  const explanation = createDisclosure("Explain this prediction", contributions);
  explanation.addEventListener("toggle", updatePrediction);
  const [fieldGrid, controlsByName] = [createFieldGrid(), new Map()]; // a typed value outlives a change of network
  let controls = [];
  let inputs = [];
  let latestRequestId = 0;

  async function updatePrediction() {
    const requestId = ++latestRequestId;
    const selection = getSelection();
    const row = Object.fromEntries(inputs.map((column, index) => [column.name, getControlValue(controls[index])]));
    output.ariaBusy = "true";
    const request = form.checkValidity()
      ? fetchJson(getStudyPath(studyName, "/predict"), "POST", { rows: [row], ...getRequestOptions(selection) })
      : Promise.reject(new Error("Type numbers only."));
    const { rows, error } = await request.catch((failure) => ({ error: failure }));
    if (requestId !== latestRequestId) return;
    output.ariaBusy = "false";
    alert.hidden = true;
    setChildren(output, rows && renderPrediction(rows[0], selection.modelInfo));
    if (error) showError(alert, error.message);
    if (error || !explanation.open) return setChildren(contributions);
    const explained = await fetchJson(getStudyPath(studyName, "/explain"), "POST", { rows: [row], pick: selection.networkName })
      .catch((failure) => showError(alert, failure.message));
    if (requestId === latestRequestId) setChildren(contributions, explained && renderContributions(explained.rows[0], selection.modelInfo));
  }

  const form = createElement("form", { oninput: updatePrediction, onsubmit: (event) => (event.preventDefault(), updatePrediction()) },
    createHint("Change any input, and the prediction follows. The ranges are those of your table."),
    fieldGrid, alert, output, explanation);

  function refresh() {
    const { modelInfo } = getSelection();
    inputs = modelInfo.inputs.filter(({ name }) => modelInfo.required_inputs.includes(name));
    controls = inputs.map((column) => controlsByName.get(column.name) ?? createInputControl(column));
    inputs.forEach((column, index) => controlsByName.set(column.name, controls[index]));
    setChildren(fieldGrid, inputs.map((column, index) => createInputField(column, controls[index])));
    return updatePrediction();
  }

  return { element: form, refresh };
}

function renderTarget(row, target, classes) {
  const [predicted, lower, upper] = ["predicted", "lower", "upper"].map((suffix) => row[`${target}_${suffix}`]);
  if (classes) {
    const prefix = `${target}_p_`;
    const probabilities = Object.entries(row).filter(([key]) => key.startsWith(prefix)).sort((a, b) => b[1] - a[1]);
    const labels = probabilities.slice(0, MAX_LISTED_CLASSES).map(([key, probability]) => `${key.slice(prefix.length)} ${formatPercent(probability)}`);
    return createStatistic(target, predicted, [labels.join(" · ")]);
  }
  // The interval of a circular target may wrap around, so that `upper` is below `lower`.
  const width = Math.abs(upper - lower);
  if (!(width > 0)) return createStatistic(target, formatNumber(predicted, 5));
  const resolution = 10 ** (Math.floor(Math.log10(width)) - 2);
  const [center, low, high] = [predicted, lower, upper].map((value) => formatNumber(Math.round(value / resolution) * resolution, 12));
  return createStatistic(target, center, [`${100 * INTERVAL_LEVEL}% interval: ${low} to ${high}`]);
}

function renderPrediction(row, { targets, classes }) {
  return [
    targets.map((target) => renderTarget(row, target, classes)),
    row.outside_range && createWarning(`Outside what the network has seen: ${row.outside_range}. Trust this less.`),
    row.missing_inputs && createWarning(`Missing inputs: ${row.missing_inputs}. The prediction is less certain without them.`),
  ];
}

function createTableForm(studyName, serviceInfo, getSelection) {
  const [alert, notes] = [createErrorAlert(), createElement("div")];
  const tableInput = createTableInput("Table to predict", serviceInfo, clearMessages);

  function clearMessages() {
    setChildren(notes);
    alert.hidden = true;
  }

  const getPredictEntries = () => Object.entries(getRequestOptions(getSelection()));
  const getForecastEntries = () => [...getPredictEntries(), ["steps", stepsInput.value], ["stored_history", historyCheckbox.checked]];

  async function downloadResult(route, fileLabel, entries) {
    setChildren(notes);
    const fileName = `${buildFileStem(studyName, getSelection().networkName)}_${fileLabel}.csv`;
    setChildren(notes, createNoteList(await downloadFile(getStudyPath(studyName, route), fileName, "POST", await tableInput.buildBody(entries))));
  }

  const drawRecords = async (route, entries) =>
    image.load(getStudyPath(studyName, route), "POST", await tableInput.buildBody([...entries, ["plot", "svg"]]));
  const createAction = (label, action) => createElement("button", { type: "button", onclick: withErrorAlert(alert, action) }, label);
  const downloadButtons = [
    createAction("Download predictions", () => downloadResult("/predict", "predictions", getPredictEntries())),
    createAction("Download explanations", () => downloadResult("/explain", "explanation", [["pick", getSelection().networkName]])),
  ];
  if (!getSelection().modelInfo.time_column) {
    const element = createElement("div", { class: "table-prediction" }, tableInput.element, createButtonRow(downloadButtons), alert, notes);
    return { element, refresh: clearMessages };
  }

  const image = createRecordImage();
  const stepsInput = createElement("input", { type: "number", min: 1 });
  const historyCheckbox = createElement("input", { type: "checkbox" });
  // The forecast button is the form's only submit button, so Enter in `stepsInput` forecasts.
  const actions = createElement("form", { onsubmit: withErrorAlert(alert, () => downloadResult("/forecast", "forecast", getForecastEntries())) },
    createFieldGrid(
      createField("Steps to forecast", stepsInput, "Empty: the table’s own later rows."),
      createField("Stored history", historyCheckbox, "Forecast from the study’s rows. The table holds only the new ones.")),
    createButtonRow(createElement("button", {}, "Download a forecast"), downloadButtons,
      createAction("Draw the forecast", () => drawRecords("/forecast", getForecastEntries())),
      createAction("Draw the predictions", () => drawRecords("/predict", getPredictEntries()))));

  function refresh() {
    clearMessages();
    const path = getStudyPath(studyName, `/records?${new URLSearchParams({ pick: getSelection().networkName })}`);
    image.load(path).catch((error) => setChildren(image.element, createHint(error.message)));
  }

  return { element: createElement("div", { class: "table-prediction" }, tableInput.element, actions, alert, notes, image.element), refresh };
}
