// Plots of error against weight count: of a study's trials, and of its Pareto front.

import { createSvgElement } from "./elements.js";
import { formatNumber } from "./formatting.js";

const HEIGHT = 280;
const MARGIN = { left: 62, right: 16, top: 12, bottom: 42 };
const TICK_MULTIPLES = [[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9], [1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1]]; // densest first

/** Return a logarithmic mapping from the range of `values` to pixels, with round ticks. */
function createLogScale(values, startPixel, endPixel, maxTickCount) {
  const exponents = values.map(Math.log10);
  const padding = Math.max(0.06 * (Math.max(...exponents) - Math.min(...exponents)), 0.02);
  const [low, high] = [Math.min(...exponents) - padding, Math.max(...exponents) + padding];
  const decades = Array.from({ length: Math.ceil(high) - Math.floor(low) }, (_, index) => 10 ** (Math.floor(low) + index));
  const isInRange = (tick) => low <= Math.log10(tick) && Math.log10(tick) <= high;
  const tickSets = TICK_MULTIPLES.map((multiples) => decades.flatMap((decade) => multiples.map((multiple) => multiple * decade)).filter(isInRange));
  const ticks = tickSets.find((tickSet) => tickSet.length <= maxTickCount) ?? tickSets.at(-1);
  return {
    toPixel: (value) => startPixel + ((Math.log10(value) - low) / (high - low)) * (endPixel - startPixel),
    ticks: ticks.filter((_, index) => index % Math.ceil(ticks.length / maxTickCount) === 0),
  };
}

function findParetoFront(trials) {
  const front = [];
  for (const trial of trials.toSorted((a, b) => a.weights - b.weights || a.E - b.E)) {
    if (trial.E < (front.at(-1)?.E ?? Infinity)) front.push(trial);
  }
  return front;
}

/** `points` are { weights, error }. `renderMarks` takes the functions that give a point's x and y in pixels. */
function createChart(points, width, { description, errorLabel }, renderMarks) {
  if (!points.length) return null;
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = createLogScale(points.map((point) => point.weights), MARGIN.left, right, width / 80);
  const y = createLogScale(points.map((point) => point.error), bottom, MARGIN.top, 7);
  return createSvgElement("svg", { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": description },
    y.ticks.map((tick) => [
      createSvgElement("line", { x1: MARGIN.left, x2: right, y1: y.toPixel(tick), y2: y.toPixel(tick) }),
      createSvgElement("text", { x: MARGIN.left - 8, y: y.toPixel(tick) + 4, "text-anchor": "end" }, formatNumber(tick, 2)),
    ]),
    x.ticks.map((tick) => [
      createSvgElement("line", { x1: x.toPixel(tick), x2: x.toPixel(tick), y1: MARGIN.top, y2: bottom }),
      createSvgElement("text", { x: x.toPixel(tick), y: bottom + 17, "text-anchor": "middle" }, formatNumber(tick)),
    ]),
    createSvgElement("text", { x: (MARGIN.left + width) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, "Size, in weights"),
    createSvgElement("text", { transform: `translate(11 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, errorLabel),
    renderMarks((point) => x.toPixel(point.weights), (point) => y.toPixel(point.error)));
}

export function createTrialChart(allTrials, width) {
  const trials = allTrials.filter((trial) => trial.E > 0 && trial.weights > 0).map((trial) => ({ ...trial, error: trial.E }));
  const labels = { description: "Each trial's error against its number of weights", errorLabel: "Search error E" };
  return createChart(trials, width, labels, (getX, getY) => {
    const front = findParetoFront(trials);
    const frontPath = front.map((trial, index) => `${index ? "H" : "M"}${getX(trial)}${index ? "V" : " "}${getY(trial)}`);
    const createMarker = (trial, className, radius) =>
      createSvgElement("circle", { cx: getX(trial), cy: getY(trial), r: radius, class: className },
        createSvgElement("title", {}, `${trial.structure}, by ${trial.strategy}: E ${formatNumber(trial.E)}`));
    return [
      trials.map((trial) => createMarker(trial, "trial", 3.5)),
      createSvgElement("path", { d: frontPath.join("") }),
      front.map((trial) => createMarker(trial, "pareto", 4.5)),
    ];
  });
}

/** `front` is a summary's `pareto_front`. A click on a point calls `onPick` with its name. */
export function createFrontChart(front, width, selectedName, onPick) {
  const points = front.filter((point) => point.validation_error > 0).map((point) => ({ ...point, error: point.validation_error }));
  if (points[0]?.weights === points.at(-1)?.weights) return null;
  const labels = { description: "The Pareto front: validation error against the number of weights", errorLabel: "Validation error" };
  return createChart(points, width, labels, (getX, getY) => [
    createSvgElement("path", { d: points.map((point, index) => `${index ? "L" : "M"}${getX(point)} ${getY(point)}`).join("") }),
    points.map((point) => createSvgElement("circle",
      { cx: getX(point), cy: getY(point), r: point.name === selectedName ? 9 : 5.5, class: "pareto", cursor: "pointer", onclick: () => onPick(point.name) },
      createSvgElement("title", {}, `${point.name}: ${point.structure}, validation error ${formatNumber(point.error)}`))),
  ]);
}
