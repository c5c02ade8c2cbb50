// Explanations on the page: the contributions to one prediction, and the image of a series' records.

import { createElement, createHint, createNumericCell, createTable, setChildren } from "./elements.js";
import { formatNumber } from "./formatting.js";
import { fetchObjectUrl } from "./requests.js";

/** Return a table for each target of an explained `row`, with the largest contribution first. */
export function renderContributions(row, { targets, required_inputs: inputNames, classes }) {
  return targets.map((target) => {
    const contributions = inputNames.map((name) => [name, row[`${target}_from_${name}`]]);
    const base = row[`${target}_base`];
    const total = contributions.reduce((sum, [, value]) => sum + value, base);
    const subject = classes ? `The probability of ${row[`${target}_explained_class`]}` : target;
    const cells = contributions.toSorted((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
      .map(([name, value]) => [name, createNumericCell(`${value > 0 ? "+" : ""}${formatNumber(value)}`)]);
    return createElement("div", { class: "contributions" },
      createHint(`${subject} is ${formatNumber(total)}: the average prediction, ${formatNumber(base)}, plus these.`),
      createTable(["Input", "Contribution"], cells));
  });
}

/** An image that shows the response to the latest call of `load`. */
export function createRecordImage() {
  const element = createElement("div", { class: "records" });
  let latestRequestId = 0;
  let objectUrl;

  async function load(path, method, body) {
    const requestId = ++latestRequestId;
    const url = await fetchObjectUrl(path, method, body);
    if (requestId !== latestRequestId) return URL.revokeObjectURL(url);
    if (objectUrl) URL.revokeObjectURL(objectUrl);
    objectUrl = url;
    setChildren(element, createElement("img", { src: url, alt: "Each gauge’s record, with its forecast, interval and alarms" }));
  }

  return { element, load };
}
