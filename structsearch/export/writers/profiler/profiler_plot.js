// The plot of one response along one input, and the DOM builders. Text enters the page only as text nodes.

import { clamp } from "./profiler_model.js";

const PLOT = { width: 260, height: 128, left: 48, right: 252, top: 6, bottom: 108 };
const MAX_TICK_LABEL_LENGTH = 14;

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  return element;
}

export function createNode(tag, attributes, ...children) {
  const element = setAttributes(document.createElement(tag), attributes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const createOptions = (entries) => entries.map(([value, label]) => createNode("option", { value }, label));
const createSvgNode = (tag, attributes) => setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

/** Round `value` to `digitCount` significant digits of `span`, the width of the range in which it varies. */
export function roundToSpan(value, span, digitCount) {
  if (!(span > 0)) return value;
  const resolution = 10 ** (Math.floor(Math.log10(span)) + 1 - digitCount);
  return Number((Math.round(value / resolution) * resolution).toPrecision(15));
}

export function formatValue(value, span, digitCount = 4) {
  const rounded = roundToSpan(value, span, digitCount);
  return rounded && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7) ? rounded.toExponential() : String(rounded);
}

export function formatInputValue({ labels, is_date: isDate, low, high }, value) {
  if (labels) return labels[value];
  return isDate ? new Date(value * 86_400_000).toISOString().slice(0, 10) : formatValue(value, high - low);
}

const truncateLabel = (text) => ([...text].length > MAX_TICK_LABEL_LENGTH ? `${[...text].slice(0, MAX_TICK_LABEL_LENGTH - 1).join("")}…` : text);

/** `grid` has the input's values along the curve. With `isDiscrete` each is drawn as a level of its own. */
export function createPlot(input, response, grid, isDiscrete) {
  const { width, height, left, right, top, bottom } = PLOT;
  const svg = createSvgNode("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${response.name} against ${input.name}` });
  const appendNode = (tag, attributes) => svg.appendChild(createSvgNode(tag, attributes));
  const [unsupported, band, curve, cursor] = ["unsupported", "band", "curve", "cursor"].map((name) => appendNode("path", { class: `profiler-${name}` }));
  const marker = appendNode("circle", { r: 3.5 });
  appendNode("rect", { x: left, y: top, width: right - left, height: bottom - top });
  const yLabels = [bottom, top + 9].map((y) => appendNode("text", { x: left - 4, y, "text-anchor": "end" }));
  appendNode("text", { x: left, y: height - 5 }).textContent = truncateLabel(formatInputValue(input, input.low));
  appendNode("text", { x: right, y: height - 5, "text-anchor": "end" }).textContent = truncateLabel(formatInputValue(input, input.high));

  const cellWidth = (right - left) / (isDiscrete ? grid.length : grid.length - 1);
  const margin = isDiscrete ? cellWidth / 2 : 0;
  const toX = (value) => left + margin + ((right - left - 2 * margin) * (value - input.low)) / (input.high - input.low || 1);
  const xs = grid.map(toX);

  /** `points` has a `{ value, halfWidth, isUnsupported }` for each value of `grid`. */
  function drawCurve(points, [low, high], inputValue, responseValue) {
    const toY = (value) => clamp(bottom - ((bottom - top) * (value - low)) / (high - low), top, bottom).toFixed(1);
    const toBox = (x, halfWidth, y1, y2) => `M${Math.max(x - halfWidth, left)},${y1}H${Math.min(x + halfWidth, right)}V${y2}H${Math.max(x - halfWidth, left)}Z`;
    const [lowers, uppers] = [-1, 1].map((sign) => points.map(({ value, halfWidth = 0 }) => toY(clamp(value + sign * halfWidth, ...response.bounds))));
    const startsSegment = (index) => !index || Math.abs(points[index].value - points[index - 1].value) > response.angle?.period / 2;
    const toVertices = (ys) => ys.map((y, index) => `${xs[index]},${y}`);
    const levelWidth = 0.3 * cellWidth;
    const paths = isDiscrete
      ? [xs.map((x, index) => toBox(x, levelWidth, lowers[index], uppers[index])), xs.map((x, index) => `M${x - levelWidth},${toY(points[index].value)}h${2 * levelWidth}`)]
      : [[`M${[...toVertices(lowers), ...toVertices(uppers).reverse()].join("L")}Z`], xs.map((x, index) => `${startsSegment(index) ? "M" : "L"}${x},${toY(points[index].value)}`)];
    band.setAttribute("d", paths[0].join(""));
    curve.setAttribute("d", paths[1].join(""));
    unsupported.setAttribute("d", xs.map((x, index) => (points[index].isUnsupported ? toBox(x, 0.55 * cellWidth, top, bottom) : "")).join(""));
    cursor.setAttribute("d", `M${toX(inputValue)},${top}V${bottom}`);
    setAttributes(marker, { cx: toX(inputValue), cy: toY(responseValue) });
    [low, high].forEach((end, index) => (yLabels[index].textContent = formatValue(end, high - low, 2)));
  }

  return { element: createNode("figure", {}, createNode("figcaption", {}, response.name), svg), drawCurve };
}
