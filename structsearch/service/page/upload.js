// The view for a new search: choose a table, check how it was read, assign the columns' roles and start.
// Every control is created once, so reading the table again resets no choice.

import { ColumnRoles } from "./column_roles.js";
import { createColumnTable } from "./column_table.js";
import {
  createCard, createDisclosure, createElement, createErrorAlert, createField, createFieldGrid, createHint, createNoteList,
  createSelect, createWarning, revealNamedControls, setChildren, showError, withErrorAlert,
} from "./elements.js";
import { formatCount } from "./formatting.js";
import { createOptionFields, getFormEntries, setColumnChoices, TIME_LIMITS } from "./option_controls.js";
import { fetchJson } from "./requests.js";
import { createTableInput } from "./table_input.js";

const MAIN_OPTIONS = ["time_limit", "study"];

/** `onStarted` is called with the new study's name. */
export function createUploadView(serviceInfo, onStarted) {
  const [readAlert, startAlert] = [createErrorAlert(), createErrorAlert()];
  const [tableSummary, roleSummary] = [createElement("div"), createElement("div")];
  const columnRoles = new ColumnRoles(serviceInfo.options);
  const tableInput = createTableInput("Table", serviceInfo, loadPreview);
  const columnTable = createColumnTable(columnRoles, renderRoleSummary);
  const searchForm = createSearchForm(serviceInfo, startAlert);
  const laterSteps = createElement("div", { hidden: true },
    createCard("2. The role of each column",
      createHint("The target is the column to predict. A category is read as labels, and the rows of a group are never split between training and test."),
      columnTable.element, roleSummary),
    createCard("3. The search", searchForm));
  let latestRequestId = 0;

  async function loadPreview() {
    const requestId = ++latestRequestId;
    readAlert.hidden = startAlert.hidden = laterSteps.inert = true;
    setChildren(tableSummary, createHint("Reading the table…"));
    try {
      const preview = await fetchJson("preview", "POST", await tableInput.buildBody());
      if (requestId === latestRequestId) renderPreview(preview);
    } catch (error) {
      if (requestId !== latestRequestId) return;
      setChildren(tableSummary);
      laterSteps.hidden = true;
      showError(readAlert, error.message);
    }
  }

  function renderPreview({ source, notes: [shape, ...notes], columns }) {
    setChildren(tableSummary, createElement("p", {}, createElement("strong", {}, source), ` has ${shape}.`), createNoteList(notes));
    revealNamedControls(columns.map((column) => column.problem ?? "").join(" "));
    columnRoles.setColumns(columns);
    columnTable.render();
    renderRoleSummary();
    setColumnChoices(searchForm, columns.map((column) => column.name));
    searchForm.elements.study.placeholder = source.replace(/\.[^.]*$/, "");
    laterSteps.hidden = laterSteps.inert = false;
  }

  function renderRoleSummary() {
    const targetNames = columnRoles.getColumnNames("target");
    const inputCount = columnRoles.getInputNames().length;
    startAlert.hidden = true;
    setChildren(roleSummary, targetNames.length
      ? createElement("p", {}, "Predicts ", createElement("strong", {}, targetNames.join(", ")), ` from ${formatCount(inputCount, "input")}.`)
      : createWarning("Give the role “Target” to the column to predict."));
  }

  searchForm.addEventListener("submit", withErrorAlert(startAlert, async () => {
    const body = await tableInput.buildBody([...columnRoles.toFormEntries(), ...getFormEntries(searchForm)]);
    onStarted((await fetchJson("studies", "POST", body)).name);
  }));

  const element = createElement("div", {},
    createElement("h1", {}, "Find a network for your table"),
    createElement("p", { class: "lead" }, "Choose the column to predict. The search finds the network’s structure, shows why, and gives you the model."),
    createCard("1. Your table", tableInput.element, readAlert, tableSummary),
    laterSteps);
  return { element };
}

function createSearchForm({ options, reading, columns, training }, alert) {
  const groupedNames = [...reading, ...columns, ...training];
  const searchNames = Object.keys(options).filter((name) => !groupedNames.includes(name));
  const createOptionGroup = (title, names, ...extraFields) => {
    const generatedNames = names.filter((name) => !MAIN_OPTIONS.includes(name) && !options[name]["x-columns"]);
    return createDisclosure(title, createFieldGrid(extraFields, createOptionFields(options, generatedNames)));
  };
  return createElement("form", {},
    createFieldGrid(
      createField(options.time_limit.title, createSelect({ name: "time_limit" }, [["", "automatic"], ...TIME_LIMITS]), "You can stop, or search longer later."),
      createField(options.study.title, createElement("input", { name: "study", autocomplete: "off" }), "To find this study again.")),
    createOptionGroup("More about the columns", columns),
    createOptionGroup("More about the search", searchNames,
      createField("Test table", createElement("input", { name: "test", type: "file" }), "Rows for the final score only.")),
    createOptionGroup("More about training", training),
    alert,
    createElement("button", { class: "primary" }, "Start the search"));
}
