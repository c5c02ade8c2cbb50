// Form controls for the options, generated from the JSON schemas that the service derives from its declarations.

import { createElement, createField, createSelect, setChoices } from "./elements.js";

export const TIME_LIMITS = [["30s", "30 seconds"], ["2m", "2 minutes"], ["10m", "10 minutes"], ["1h", "1 hour"], ["8h", "8 hours"]];

/** One row of a KEY=VALUE option. Its hidden input holds the joined text that the form submits. */
function createPairRow(name, schema, columnNames) {
  const [keyFormat, valueFormat] = schema["x-metavar"].split("=");
  const keyAttributes = { "aria-label": `${schema.title}: ${keyFormat === "COL" ? "column" : keyFormat.toLowerCase()}` };
  const keyControl = keyFormat === "COL"
    ? createSelect(keyAttributes, [["", "column…"], ...columnNames])
    : createElement("input", { ...keyAttributes, placeholder: keyFormat.toLowerCase() });
  const valueAttributes = { "aria-label": `${schema.title}: value` };
  const valueControl = valueFormat.includes("|")
    ? createSelect(valueAttributes, valueFormat.split("|"))
    : createElement("input", { ...valueAttributes, placeholder: valueFormat.toLowerCase(), autocomplete: "off" });
  const joinedInput = createElement("input", { type: "hidden", name });
  const updateJoinedInput = () => {
    const isEmpty = !keyControl.value && (valueControl.tagName === "SELECT" || !valueControl.value);
    joinedInput.value = isEmpty ? "" : `${keyControl.value}=${valueControl.value}`;
  };
  return createElement("div", { class: "pair", oninput: updateJoinedInput }, keyControl, valueControl, joinedInput);
}

/** A repeatable KEY=VALUE option: an empty row is appended whenever the last one is filled in. */
function createPairList(name, schema) {
  let columnNames = [];
  const list = createElement("div", { class: "pairs" }, createPairRow(name, schema, columnNames));
  list.addEventListener("input", () => {
    if (list.lastChild.firstChild.value) list.append(createPairRow(name, schema, columnNames));
  });
  list.addEventListener("columnschange", ({ detail }) => {
    columnNames = detail;
    for (const select of list.querySelectorAll("select:first-child")) {
      // A selected column that the new table lacks stays selected, and the service reports it.
      setChoices(select, [["", "column…"], ...new Set([...columnNames, select.value].filter(Boolean))]);
    }
  });
  return list;
}

function createControl(name, schema) {
  const choices = schema.items?.enum ?? schema.enum;
  if (schema.type === "boolean") return createSelect({ name }, [["true", "yes"], ["false", "no"]], String(schema.default ?? false));
  if (schema["x-metavar"]?.includes("=")) return createPairList(name, schema);
  if (choices && schema.type === "array") return createSelect({ name, multiple: true, size: 4 }, choices);
  if (choices) return createSelect({ name }, [["", "automatic"], ...choices.filter((choice) => choice !== "auto")]);
  return createElement("input", { name, placeholder: schema.default, autocomplete: "off" });
}

/** The column of a COL=VALUE option has its own menu, so the description shows only the value. */
const getDescription = (schema) => schema.description.replaceAll(/\bCOL=(\S+)/g, "“$1”");

export const createOptionFields = (schemas, names) =>
  names.map((name) => createField(schemas[name].title, createControl(name, schemas[name]), getDescription(schemas[name])));

/** Offer `columnNames` in every option of `form` that takes COL=VALUE pairs. */
export function setColumnChoices(form, columnNames) {
  for (const list of form.querySelectorAll(".pairs")) list.dispatchEvent(new CustomEvent("columnschange", { detail: columnNames }));
}

export const getFormEntries = (form) => [...new FormData(form)].filter(([, value]) => value !== "");
