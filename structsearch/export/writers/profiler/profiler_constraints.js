// The form for linear constraints on the inputs. Its terms are chosen from menus, so no text is parsed.

import { createNode, createOptions } from "./profiler_plot.js";

const COMPARISONS = ["≤", "≥", "="];

const createNumberField = (label, value = "") => createNode("input", { type: "number", step: "any", required: "", value, "aria-label": label });
const createButton = (label, onclick) => createNode("button", { type: "button", class: "profiler-secondary", onclick }, label);

function createConstraintRow(inputs, numericIndices, onRemove) {
  const [terms, sum] = [[], createNode("span", { class: "profiler-goal" })];
  const comparison = createNode("select", { "aria-label": "Comparison" }, createOptions(COMPARISONS.map((sign) => [sign, sign])));
  const limit = createNumberField("Limit");

  function addTerm() {
    const coefficient = createNumberField("Coefficient", 1);
    const input = createNode("select", { "aria-label": "Constrained input" }, createOptions(numericIndices.map((index) => [index, inputs[index].name])));
    input.selectedIndex = terms.length % numericIndices.length;
    sum.append(terms.length ? "+" : "", coefficient, "×", input);
    terms.push({ coefficient, input });
  }

  function readConstraint() {
    const coefficients = inputs.map(() => 0);
    for (const { coefficient, input } of terms) coefficients[input.value] += coefficient.valueAsNumber;
    const [sign, value] = [comparison.value, limit.valueAsNumber];
    return { coefficients, low: sign === "≤" ? null : value, high: sign === "≥" ? null : value };
  }

  addTerm();
  const element = createNode("div", { class: "profiler-goal" }, sum, createButton("Add a term", addTerm), comparison, limit, createButton("Remove", onRemove));
  return { element, readConstraint };
}

/** `readConstraints` returns a `{ coefficients, low, high }` for each constraint, with null for an open end. */
export function createConstraintForm(inputs) {
  const numericIndices = [...inputs.keys()].filter((index) => !inputs[index].labels && !inputs[index].is_date);
  const [rows, list] = [new Set(), createNode("div", {})];

  function addConstraint() {
    const row = createConstraintRow(inputs, numericIndices, () => {
      rows.delete(row);
      row.element.remove();
    });
    rows.add(row);
    list.append(row.element);
  }

  const element = createNode("div", {}, list, numericIndices.length > 0 && createButton("Add a constraint on the inputs", addConstraint));
  return { element, readConstraints: () => [...rows].map((row) => row.readConstraint()) };
}
