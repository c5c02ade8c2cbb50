// The profiler: a control and a curve of every response for each input, and the form that finds the best settings.

import { createConstraintForm } from "./profiler_constraints.js";
import { clamp, createModel } from "./profiler_model.js";
import { computeConstraintExcess, findBestRow, measureConstraintViolation, projectValue } from "./profiler_optimizer.js";
import { createNode, createOptions, createPlot, formatInputValue, formatValue, roundToSpan } from "./profiler_plot.js";

const CURVE_POINT_COUNT = 41;
const MAX_DISCRETE_NUMBERS = 5; // a numeric input with more values is drawn as a curve
const MAX_INITIAL_INPUTS = 12;
const MAX_INITIAL_RESPONSES = 6;
const GOAL_TOLERANCE = 1e-3; // of a response's range
const GOAL_LABELS = { "": "no goal", maximize: "highest", minimize: "lowest", match: "closest to" };

const readNumber = (control) => (Number.isNaN(control.valueAsNumber) ? null : control.valueAsNumber);

function buildGrid(input, isTime) {
  const { low, high, step, labels } = input;
  const valueCount = low === high ? 1 : step ? Math.round((high - low) / step) + 1 : Infinity;
  const pointCount = labels ? valueCount : Math.min(valueCount, CURVE_POINT_COUNT);
  const grid = Array.from({ length: pointCount }, (_, index) => projectValue(input, low + ((high - low) * index) / (pointCount - 1 || 1)));
  return { grid, isDiscrete: (Boolean(labels) && !isTime) || valueCount <= MAX_DISCRETE_NUMBERS };
}

/** `onChange` takes the input's new value. */
function createInputCard(input, isTime, responses, onChange) {
  const { name, unit, labels, low, high, step } = input;
  const { grid, isDiscrete } = buildGrid(input, isTime);
  const plots = responses.map((response) => createPlot(input, response, grid, isDiscrete));
  const slider = createNode("input", { type: "range", min: low, max: high, step: step || "any", "aria-label": `Slider of ${name}` });
  const field = labels
    ? createNode("select", {}, createOptions([...labels.entries()]))
    : createNode("input", input.is_date ? { type: "date" } : { type: "number", step: "any" });
  const holdBox = createNode("input", { type: "checkbox", "aria-label": `Hold ${name}` });
  field.ariaLabel = `Value of ${name}`;
  slider.addEventListener("input", () => onChange(step ? slider.valueAsNumber : roundToSpan(slider.valueAsNumber, high - low, 4)));
  field.addEventListener("change", () => onChange(labels ? field.selectedIndex : field.valueAsNumber / (input.is_date ? 86_400_000 : 1)));

  function showValue(value) {
    slider.value = value;
    slider.ariaValueText = formatInputValue(input, value);
    field.value = labels ? value : input.is_date ? slider.ariaValueText : roundToSpan(value, high - low, 6);
  }

  const element = createNode("section", { class: "profiler-input" },
    createNode("h3", {}, unit ? `${name} (${unit})` : name), plots.map((plot) => plot.element), slider,
    createNode("div", { class: "profiler-controls" }, field, createNode("label", {}, holdBox, "hold")));
  return { element, grid, plots, showValue, holdBox };
}

function createGoalRow(response, isOptional, isShown, onToggle) {
  const { name, angle } = response;
  const kinds = Object.entries(GOAL_LABELS).filter(([kind]) => !angle || kind === "" || kind === "match");
  const [value, low, high] = ["value", "at least", "at most"].map((label) =>
    createNode("input", { type: "number", step: "any", placeholder: label, "aria-label": `${name}: ${label}` }));
  const kind = createNode("select", { "aria-label": `Goal of ${name}`, onchange: updateValueField }, createOptions(kinds));
  const showBox = Object.assign(createNode("input", { type: "checkbox", onchange: onToggle }), { checked: isShown });

  function updateValueField() {
    value.required = kind.value === "match";
    value.hidden = !value.required;
  }

  updateValueField();
  const element = createNode("div", { class: "profiler-goal" },
    createNode("strong", {}, name), kind, value, low, high, isOptional && createNode("label", {}, showBox, "plot"));
  return { element, showBox, readGoal: () => ({ kind: kind.value, value: readNumber(value), low: readNumber(low), high: readNumber(high) }) };
}

/** Return a sentence for each goal or limit that `value` misses, and for a value beyond those observed. */
function listShortfalls({ name, range: [low, high] }, goal, value, isOnlyGoal) {
  const [limit, tolerance] = [clamp(value, goal.low, goal.high), GOAL_TOLERANCE * (high - low)];
  const format = (number) => formatValue(number, high - low);
  return [
    Math.abs(value - limit) > tolerance && `No setting that was found meets the limit of ${limit} on ${name}: it is ${format(value)}.`,
    isOnlyGoal && goal.kind === "match" && Math.abs(value - goal.value) > tolerance && `${name} is ${format(value)} instead of ${goal.value}.`,
    goal.kind && value !== clamp(value, low, high) && `${name} lies beyond every observed value. Confirm it by a trial.`,
  ].filter(Boolean);
}

/** `description` is the result of `build_profiler_document`. Returns the view's `element`, and `drawView`. */
export function createProfiler(description) {
  const [model, { inputs, responses, classification, series }] = [createModel(description), description];
  let row = inputs.map((input) => projectValue(input, input.initial));
  let frameId;

  const cards = inputs.map((input, index) => createInputCard(input, index === series?.time_index, responses, (value) => {
    if (!Number.isNaN(value)) row[index] = projectValue(input, value);
    cancelAnimationFrame(frameId);
    frameId = requestAnimationFrame(drawView);
  }));
  for (const { holdBox } of series ? cards.slice(series.time_index) : []) holdBox.checked = holdBox.disabled = true;
  const goalRows = responses.map((response, index) =>
    createGoalRow(response, responses.length > MAX_INITIAL_RESPONSES, index < MAX_INITIAL_RESPONSES, drawView));
  const constraintForm = createConstraintForm(inputs);
  const computeCurve = (index) => cards[index].grid.map((value) => model.predictRow(row.with(index, value)));
  const primaryIndices = selectPrimaryInputs();
  const otherCards = cards.filter((_, index) => !primaryIndices.includes(index));
  const createCardGrid = (items) => createNode("div", { class: "profiler-grid" }, items.map((card) => card.element));
  const disclosure = createNode("details", { ontoggle: drawView }, createNode("summary", {}, `Other inputs (${otherCards.length})`), createCardGrid(otherCards));
  const summary = createNode("div", { class: "profiler-summary" });
  const [warning, outcome] = [createNode("p", { class: "profiler-warning" }), createNode("p", { "aria-live": "polite" })];
  const button = createNode("button", {}, "Find the best settings");

  /** Return the inputs that the network reads; of too many, those that change the responses most. */
  function selectPrimaryInputs() {
    const usedIndices = [...inputs.keys()].filter((index) => inputs[index].is_used);
    if (usedIndices.length <= MAX_INITIAL_INPUTS) return usedIndices;
    const currentValues = model.computeResponses(row);
    const effects = inputs.map(({ low, high }, index) => Math.max(...[low, high].flatMap((end) =>
      model.computeResponses(row.with(index, end)).map((value, responseIndex) => {
        const { range } = responses[responseIndex];
        return Math.abs(value - currentValues[responseIndex]) / (range[1] - range[0]);
      }))));
    return usedIndices.sort((a, b) => effects[b] - effects[a]).slice(0, MAX_INITIAL_INPUTS);
  }

  function renderResult({ name, range }, { value, lower, upper }) {
    const format = (number) => formatValue(number, range[1] - range[0]);
    return createNode("div", {}, createNode("small", {}, name), createNode("strong", {}, format(value)),
      lower !== undefined && createNode("small", {}, `${format(lower)} to ${format(upper)}`));
  }

  function drawView() {
    const { results, violation } = model.predictRow(row);
    const curves = (disclosure.open ? [...inputs.keys()] : primaryIndices).map((index) => [index, computeCurve(index)]);
    const isShown = goalRows.map(({ showBox }) => showBox.checked);
    summary.replaceChildren(...responses.map((response, index) => renderResult(response, results[index])).filter((_, index) => isShown[index]));
    if (classification) summary.prepend(createNode("div", {}, createNode("small", {}, classification.name), createNode("strong", {}, model.decideClass(results))));
    warning.textContent = violation ? `No data has this combination of ${violation.inputIndices.map((index) => inputs[index].name).join(", ")}.` : "";
    cards.forEach((card, index) => card.showValue(row[index]));
    responses.forEach(({ range, bounds }, responseIndex) => {
      for (const card of cards) card.plots[responseIndex].element.hidden = !isShown[responseIndex];
      if (!isShown[responseIndex]) return;
      const toPoint = (prediction) => ({ ...prediction.results[responseIndex], isUnsupported: Boolean(prediction.violation) });
      const pointLists = curves.map(([, predictions]) => predictions.map(toPoint));
      let [low, high] = [Math.min(range[0], results[responseIndex].value), Math.max(range[1], results[responseIndex].value)];
      for (const { value, halfWidth = 0, isUnsupported } of pointLists.flat()) {
        if (!isUnsupported) [low, high] = [Math.min(low, value - halfWidth), Math.max(high, value + halfWidth)];
      }
      const resolution = 10 ** (Math.floor(Math.log10(high - low)) - 1);
      const limits = [Math.floor(low / resolution), Math.ceil(high / resolution)].map((count) => clamp(count * resolution, ...bounds));
      curves.forEach(([index], curveIndex) => cards[index].plots[responseIndex].drawCurve(pointLists[curveIndex], limits, row[index], results[responseIndex].value));
    });
  }

  async function optimizeSettings(event) {
    event.preventDefault();
    const goals = goalRows.map((goalRow) => goalRow.readGoal());
    const goalCount = goals.filter(({ kind }) => kind).length;
    const reversedIndex = goals.findIndex(({ low, high }) => (low ?? -Infinity) > (high ?? Infinity));
    if (!goalCount || reversedIndex >= 0) {
      outcome.textContent = goalCount ? `“at least” exceeds “at most” for ${responses[reversedIndex].name}.` : "Choose a goal for at least one response.";
      return;
    }
    button.disabled = true;
    outcome.textContent = "Searching…";
    const constraints = constraintForm.readConstraints();
    const isConstrained = (index) =>
      description.support?.columns.includes(index) || [...description.linear_constraints, ...constraints].some(({ coefficients }) => coefficients[index]);
    const isHeld = cards.map(({ holdBox }, index) => holdBox.checked || !(inputs[index].is_used || isConstrained(index)));
    row = await findBestRow(model, goals, constraints, [...row], isHeld);
    drawView();
    const shortfalls = model.predictRow(row).results.flatMap(({ value }, index) => listShortfalls(responses[index], goals[index], value, goalCount === 1));
    const failures = constraints.flatMap((constraint, index) => measureConstraintViolation(inputs, constraint, row)
      ? `No setting that was found meets constraint ${index + 1}: it is missed by ${Number(Math.abs(computeConstraintExcess(constraint, row)).toPrecision(4))}.`
      : []);
    outcome.textContent = ["The inputs are at the best settings found.", ...failures, ...shortfalls].join(" ");
    button.disabled = false;
  }

  const legend = [
    "Each curve varies one input and keeps the others as set.",
    series && "It shows the steady state, in which the inputs have had these values for a long time.",
    description.calibrations && `Bands and ranges are ${100 * description.interval_level}% prediction intervals.`,
    description.support && "Grey areas have no data.",
  ];
  const element = createNode("div", { class: "profiler" },
    createNode("p", { class: "profiler-legend" }, legend.filter(Boolean).join(" ")),
    createNode("div", { class: "profiler-header" }, summary, warning),
    createCardGrid(primaryIndices.map((index) => cards[index])), otherCards.length > 0 && disclosure,
    createNode("form", { onsubmit: optimizeSettings },
      createNode("h3", {}, "Goals"), goalRows.map((goalRow) => goalRow.element), constraintForm.element, button, outcome));
  drawView();
  return { element, drawView };
}
