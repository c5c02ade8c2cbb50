// The table of an upload's columns, with one menu for the role of each.

import { AUTOMATIC } from "./column_roles.js";
import { createElement, createHint, createSelect, createTable, setChildren } from "./elements.js";
import { formatCount } from "./formatting.js";

const MAX_LISTED_COLUMNS = 200;
const MIN_COLUMNS_FOR_FILTER = 20;

function describeColumn(column, role, hasChosenInputs) {
  const exception = column.is_counter && !hasChosenInputs ? ", unless validation shows that it helps" : "";
  const isProblemResolved = role === "categorical";
  return [
    createElement("span", { class: "hint" }, column.first.join(" · ")),
    column.problem && !isProblemResolved && createElement("p", { class: role === "ignore" ? "warning" : "error" }, column.problem),
    column.left_out && role === AUTOMATIC && createElement("div", { class: "advice" }, `Left out${exception}: ${column.left_out}`),
  ];
}

/** `onChange` is called after the user has changed a role. */
export function createColumnTable(columnRoles, onChange) {
  const filterInput = createElement("input", { type: "search", placeholder: "Find a column", "aria-label": "Find a column", oninput: render });
  const container = createElement("div", { class: "columns" });
  let rows = [];

  function createRow(column) {
    const automaticLabel = column.is_counter ? "Automatic" : `Automatic: ${column.left_out ? "unused" : "input"}`;
    const roleSelect = createSelect({ "aria-label": `Role of ${column.name}` }, [[AUTOMATIC, automaticLabel], ...columnRoles.choices]);
    roleSelect.addEventListener("change", () => {
      columnRoles.setRole(column.name, roleSelect.value);
      updateRows();
      onChange();
    });
    const description = createElement("div");
    const cells = [
      createElement("strong", {}, column.name, column.unit && createElement("small", {}, ` ${column.unit}`)),
      roleSelect,
      createElement("span", { class: `badge ${column.problem ? "failed" : ""}` }, column.problem ? "unreadable" : column.kind),
      column.gaps,
      description,
    ];
    return { column, roleSelect, description, cells };
  }

  function updateRows() {
    const roles = columnRoles.resolveRoles();
    const hasChosenInputs = [...roles.values()].includes("input");
    for (const { column, roleSelect, description } of rows) {
      roleSelect.value = roles.get(column.name);
      roleSelect.dataset.role = roles.get(column.name);
      setChildren(description, describeColumn(column, roles.get(column.name), hasChosenInputs));
    }
  }

  /** Of a wide table, list first the columns that have a role or a problem. The filter reaches all others. */
  function render() {
    const { columns } = columnRoles;
    const roles = columnRoles.resolveRoles();
    filterInput.hidden = columns.length < MIN_COLUMNS_FOR_FILTER;
    const query = filterInput.hidden ? "" : filterInput.value.trim().toLowerCase();
    const matches = columns.filter((column) => column.name.toLowerCase().includes(query));
    const getPriority = (column) => (roles.get(column.name) === "target" ? 2 : Number(Boolean(column.problem || roles.get(column.name))));
    const ordered = filterInput.hidden ? matches : matches.toSorted((a, b) => getPriority(b) - getPriority(a));
    const unlistedCount = ordered.length - MAX_LISTED_COLUMNS;
    rows = ordered.slice(0, MAX_LISTED_COLUMNS).map(createRow);
    container.classList.toggle("long", !filterInput.hidden);
    setChildren(container,
      createTable(["Column", "Role", "Type", "Empty cells", "First values"], rows.map((row) => row.cells)),
      unlistedCount > 0 && createHint(`Not listed: ${formatCount(unlistedCount, "column")}. Find them by name.`));
    updateRows();
  }

  return { element: createElement("div", {}, filterInput, container), render };
}
