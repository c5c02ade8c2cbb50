// DOM builders shared by all views. Text enters the page only as text nodes, never as markup.

import { formatNumber } from "./formatting.js";

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Replace an element's children. Arrays are flattened; false, null, undefined and "" are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const createElement = (tag, attributes = {}, ...children) =>
  initializeElement(document.createElement(tag), attributes, children);

export const createSvgElement = (tag, attributes = {}, ...children) =>
  initializeElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const createCard = (title, ...children) =>
  createElement("section", { class: "card" }, createElement("h2", {}, title), children);

export const createHint = (...children) => createElement("p", { class: "hint" }, children);

export const createWarning = (...children) => createElement("p", { class: "warning" }, children);

export const createFieldGrid = (...fields) => createElement("div", { class: "fields" }, fields);

export const createButtonRow = (...buttons) => createElement("div", { class: "actions" }, buttons);

export const createDisclosure = (title, ...children) =>
  createElement("details", {}, createElement("summary", {}, title), children);

export const createStatistic = (label, value, details = []) =>
  createElement("div", { class: "statistic" },
    createElement("small", {}, label),
    createElement("strong", {}, String(value)),
    details.filter(Boolean).map((line) => createElement("small", {}, line)));

export const createNoteList = (notes) =>
  notes?.length > 0 && createElement("ul", { class: "notes" }, notes.map((note) => createElement("li", {}, note)));

export function createStateBadge(study) {
  const state = study.queued ? "waiting" : study.state;
  return createElement("span", { class: `badge ${state}` }, state);
}

let fieldCount = 0;

export function createField(label, control, description) {
  const labelledControl = control.querySelector("input, select") ?? control;
  labelledControl.id = `field-${++fieldCount}`;
  return createElement("div", { class: "field" },
    createElement("label", { for: labelledControl.id }, label), control, description && createElement("small", {}, description));
}

/** Replace a select's choices, each a value or a [value, label] pair. The selection is kept if it is still a choice. */
export function setChoices(select, choices, selectedValue = select.value) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return setChildren(select, pairs.map(([value, label]) => createElement("option", { value, selected: value === selectedValue }, label)));
}

export const createSelect = (attributes, choices, selectedValue = null) =>
  setChoices(createElement("select", attributes), choices, selectedValue);

/** Mark formatted text as a number, so that its table column is right-aligned. */
export const createNumericCell = (text) => createElement("span", { class: "number" }, text);

/** On a narrow screen the stylesheet stacks each row's cells, and labels them with `data-label`. */
export function createTable(headings, rows) {
  const columnClasses = headings.map((_, index) => {
    const content = rows[0]?.[index];
    return (typeof content === "number" || content?.className === "number") && "number";
  });
  const createCell = (content, index) =>
    createElement("td", { class: columnClasses[index], "data-label": headings[index] }, typeof content === "number" ? formatNumber(content) : content);
  const header = createElement("tr", {}, headings.map((heading, index) => createElement("th", { class: columnClasses[index] }, heading)));
  return createElement("div", { class: "table" },
    createElement("table", {},
      createElement("thead", {}, header),
      createElement("tbody", {}, rows.map((cells) => createElement("tr", {}, cells.map(createCell))))));
}

export const createErrorAlert = () => createElement("p", { class: "error", role: "alert", hidden: true });

/** Expand the collapsed sections that hold a control which `message` names. */
export function revealNamedControls(message) {
  for (const label of document.querySelectorAll("details label")) {
    if (message.includes(`“${label.textContent}”`)) label.closest("details").open = true;
  }
}

export function showError(alert, message) {
  setChildren(alert, message).hidden = false;
  revealNamedControls(message);
}

/** Wrap an event handler: its button is disabled while `action` runs, and a failure is shown in `alert`. */
export function withErrorAlert(alert, action) {
  return async (event) => {
    event?.preventDefault();
    const button = event?.submitter ?? event?.currentTarget ?? {};
    alert.hidden = button.disabled = true;
    try {
      await action(event);
    } catch (error) {
      showError(alert, error.message);
      alert.scrollIntoView({ block: "nearest" });
    } finally {
      button.disabled = false;
    }
  };
}

/** A container that renders again only when its cache key changes, so that focus and open sections survive polling. */
export function createCachedRegion() {
  const element = createElement("div");
  let renderedKey;
  async function update(key, render) {
    const serializedKey = JSON.stringify(key);
    if (serializedKey === renderedKey) return;
    setChildren(element, await render());
    renderedKey = serializedKey;
  }
  return { element, update };
}
