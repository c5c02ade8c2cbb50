// The scores of a study's networks, and what was done to its data.

import { createFrontChart } from "./chart.js";
import { buildFileStem } from "./downloads.js";
import {
  createButtonRow, createCard, createDisclosure, createElement, createErrorAlert, createHint, createNoteList, createNumericCell,
  createStatistic, createTable, withErrorAlert,
} from "./elements.js";
import { formatCount, formatNumber, formatPercent, formatScore } from "./formatting.js";
import { downloadFile, getStudyPath } from "./requests.js";

const NETWORK_DESCRIPTIONS = { best: "the search’s choice", compact: "a good one that is small", linear: "no hidden units, to compare" };
const SELECTION_METRICS = { // each one's score key and label
  mae: ["mae", "Error (MAE)"], mape: ["mape", "Error (MAPE, %)"], "log-loss": ["log_loss", "Log loss"],
  "roc-auc": ["roc_auc", "ROC AUC"], "balanced-accuracy": ["balanced_accuracy", "Balanced accuracy"],
};
const SPLIT_SUBJECTS = { group: "whole groups", time: "later rows" };
const MAX_LISTED_INPUTS = 8;
const MAX_TARGET_COLUMNS = 3; // in the table that compares the networks
const MAX_LISTED_ROWS = 100;

/** Return every network that the summary names, each with its `name`. */
export function listNetworks(study) {
  const selected = Object.entries(study).filter(([, entry]) => entry?.trial !== undefined && typeof entry.structure === "string");
  const networks = [...selected.map(([name, entry]) => ({ ...entry, name })), ...(study.pareto_front ?? [])];
  return [...new Map(networks.map((network) => [network.name, network])).values()];
}

/** A study with a new result is still running while it publishes its trials. */
export function getResultTitle({ provisional, state, progress }) {
  if (provisional) return "Best so far";
  return state === "finished" || (progress.done === 1 && !progress.stage) ? "Result" : "Previous result";
}

/** Return the metrics to display, as { label, format }. `format` takes a network's scores. */
function listMetrics(study) {
  const metrics = listDefaultMetrics(study);
  const [key, label] = (study.targets.length === 1 && SELECTION_METRICS[study.metric]) || [];
  return key ? [{ label, format: (scores) => formatScore(scores[key]), isSecondary: true }, ...metrics.filter((metric) => metric.label !== label)] : metrics;
}

function listDefaultMetrics({ task, targets }) {
  if (task === "classification") {
    return [
      { label: "Accuracy", format: (scores) => formatPercent(scores.accuracy) },
      { label: "Log loss", format: (scores) => formatScore(scores.log_loss), isSecondary: true },
    ];
  }
  if (targets.length > 1) {
    return targets.map((target) => ({ label: `Error (RMSE) of ${target}`, format: (scores) => formatScore(scores.by_target?.[target]?.rmse) }));
  }
  return [
    { label: "Error (RMSE)", format: (scores) => formatScore(scores.rmse) },
    { label: "R²", format: (scores) => scores.r2?.toFixed(3) ?? "–", isSecondary: true },
  ];
}

/** Return the [label, scores] pairs that a network's test scores are compared with. */
function listBaselines({ linear, baselines, series, commonest }, network, metric) {
  const simpleRules = [
    [series?.horizon ? `the reading ${formatCount(series.horizon, "step")} before` : "the last training value, held", series?.persistence],
    ["the previous reading", series?.previous_reading],
    [`always “${commonest?.class}”`, commonest],
  ];
  return [
    ["linear network", network.name !== "linear" && linear?.test],
    ...Object.entries(baselines ?? {}).filter(([name]) => name !== "previous_reading"),
    ...(metric.isSecondary ? [] : simpleRules),
  ].filter(([, scores]) => scores);
}

function renderMetric(study, network, metric) {
  const { test, random_split: randomSplit } = network;
  const isOptimistic = randomSplit?.rmse < test.rmse || randomSplit?.accuracy > test.accuracy;
  return createStatistic(metric.label, metric.format(test), [
    randomSplit && `on a random split${isOptimistic ? " (optimistic)" : ""}: ${metric.format(randomSplit)}`,
    ...listBaselines(study, network, metric).map(([label, scores]) => `${label}: ${metric.format(scores)}`),
  ]);
}

function describeTestRows({ split, scoring }) {
  const subject = scoring !== "test" && SPLIT_SUBJECTS[split?.kind];
  return `These are test scores, from ${subject || "rows"} that the search never saw.`;
}

function describeTargetRange([target, [low, high]]) {
  if (low === null && high === null) return null;
  if (low !== null && high !== null) return `Predictions of ${target} stay between ${formatNumber(low)} and ${formatNumber(high)}.`;
  return `Predictions of ${target} are never ${low === null ? `above ${formatNumber(high)}` : `below ${formatNumber(low)}`}.`;
}

function renderFront(study, selectedNetwork, metrics, { chartWidth, onPick }) {
  const toCells = (network) => [
    [createElement("strong", { "aria-current": network.name === selectedNetwork.name && "true" }, network.name), " ",
      createElement("small", {}, NETWORK_DESCRIPTIONS[network.name])],
    network.structure, network.weights, createNumericCell(network.inputs?.length ?? "–"),
    createNumericCell(formatScore(network.validation_error ?? Math.hypot(network.check, network.forecast) / Math.SQRT2)),
    ...metrics.map((metric) => createNumericCell(network.test ? metric.format(network.test) : "–")),
  ];
  const chart = createFrontChart(study.pareto_front, chartWidth, selectedNetwork.name, onPick);
  const networks = listNetworks(study).toReversed().toSorted((a, b) => a.weights - b.weights);
  return [
    chart && createElement("div", { class: "front" },
      createElement("h3", {}, "Error against size"), createHint("Click a point to choose that network."), chart),
    createTable(["Network", "Structure", "Weights", "Inputs", "Validation error", ...metrics.map(({ label }) => label)], networks.map(toCells)),
  ];
}

function renderImportance(importance) {
  const ranked = Object.entries(importance ?? {}).sort((a, b) => b[1] - a[1]).slice(0, MAX_LISTED_INPUTS);
  const createBar = ([name, fraction]) => [
    createElement("span", { title: name }, name),
    createElement("progress", { value: fraction, max: ranked[0][1] || 1, "aria-hidden": "true" }),
    createElement("small", {}, formatPercent(fraction)),
  ];
  return ranked.length > 0 && [createElement("h3", {}, "What the best network depends on"), createElement("div", { class: "bars" }, ranked.map(createBar))];
}

/** `network` is the selected item of `listNetworks`, and `modelInfo` the response of its `/model` route. */
export function renderResult(study, network, modelInfo, chartOptions) {
  const metrics = network.test ? listMetrics(study) : [];
  const query = study.provisional ? "" : `?${new URLSearchParams({ pick: network.name })}`;
  const [alert, reportPath] = [createErrorAlert(), getStudyPath(study.name, `/report${query}`)];
  const saveRows = withErrorAlert(alert, () =>
    downloadFile(getStudyPath(study.name, `/rows${query}`), `${buildFileStem(study.name, network.name)}_rows.csv`));
  const notes = createDisclosure("Notes on this result", createNoteList(study.remarks));
  notes.open = !network.test || study.state !== "finished" || Boolean(study.series || network.random_split);
  const saveReport = withErrorAlert(alert, () => downloadFile(reportPath, `${buildFileStem(study.name, "report")}.html`));
  return [
    network.name === "best" && study.headline.map((sentence) => createElement("p", {}, sentence)),
    createElement("div", { class: "statistics" },
      createStatistic("Structure", network.structure, [formatCount(network.weights, "weight")]),
      metrics.map((metric) => renderMetric(study, network, metric))),
    createHint([network.test && describeTestRows(study), ...Object.entries(modelInfo.target_ranges).map(describeTargetRange)].filter(Boolean).join(" ")),
    renderFront(study, network, metrics.slice(0, MAX_TARGET_COLUMNS), chartOptions),
    renderImportance(study.importance),
    notes,
    createButtonRow(
      createElement("a", { class: "button primary", href: reportPath, target: "_blank" }, "Read the report"),
      createElement("button", { onclick: saveReport }, "Save the report"),
      !study.provisional && createElement("button", { onclick: saveRows }, "Save each row’s prediction")),
    alert,
  ];
}

function createLimitedTable(headings, rows) {
  const unlistedCount = rows.length - MAX_LISTED_ROWS;
  return rows.length > 0 && createElement("div", { class: "long" },
    createTable(headings, rows.slice(0, MAX_LISTED_ROWS)), unlistedCount > 0 && createHint(`And ${formatNumber(unlistedCount)} more.`));
}

export function createDataCard({ ignored, outliers = [] }) {
  const ignoredRows = Object.entries(ignored);
  const outlierRows = outliers.map(({ row, column, value, reason }) => [`row ${row}`, column, String(value), reason]);
  return ignoredRows.length + outlierRows.length > 0 && createCard("Not trained on",
    createLimitedTable(["Column left out", "Reason"], ignoredRows),
    createLimitedTable(["Suspect value", "Column", "Value", "Reason"], outlierRows));
}
