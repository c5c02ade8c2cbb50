// The progress of an unfinished study, and its trials.

import { createTrialChart } from "./chart.js";
import { createCard, createElement, createHint, createNumericCell, createTable } from "./elements.js";
import { formatCount, formatDuration, formatScore } from "./formatting.js";

const LISTED_TRIAL_COUNT = 5;
const STAGE_TITLES = { screening: "Trying structures", finals: "Cross-validating the best candidates", refit: "Training the selected networks" };

function describeTiming({ elapsed_seconds, remaining_seconds, has_time_limit, trial_limit }, trialCount) {
  const remaining = remaining_seconds === null
    ? "remaining time not yet known"
    : `${has_time_limit ? "" : "about "}${formatDuration(remaining_seconds)} remaining`;
  const trials = trial_limit ? `${trialCount} of ${formatCount(trial_limit, "trial")}` : formatCount(trialCount, "trial");
  return createElement("p", { role: "timer" }, `${formatDuration(elapsed_seconds)} elapsed · ${remaining} · ${trials}`);
}

/** `timing` is the response of the study's `/progress` route. */
export function createProgressCard({ state, queued, progress, error, best, provisional, trials }, timing) {
  if (state === "failed") return createCard("The search failed", createElement("p", { class: "error" }, error));
  if (state === "stopped") {
    const choices = "“Resume” continues to the present limit, and “Search longer” sets a new one.";
    return createCard("Stopped", describeTiming(timing, trials),
      createHint(trials ? `Every finished trial is kept. “Finish now” selects and scores a network from them. ${choices}` : choices));
  }
  if (queued) return createCard("Waiting", createHint(`This search is number ${queued} in the queue, and starts by itself.`));
  return createCard(STAGE_TITLES[progress.stage] ?? (progress.stage ? "Measuring the result" : "Starting"),
    createElement("progress", { value: progress.done, "aria-label": "Progress" }),
    describeTiming(timing, trials),
    provisional && best && createElement("p", {}, "Best so far: ", createElement("strong", {}, best.structure), `, with a search error E of ${formatScore(best.E, 4)}.`),
    createHint("You can close this page. The search carries on."));
}

export function createTrialCard(trials, chartWidth) {
  const bestTrials = trials.filter((trial) => trial.state === "complete").slice(0, LISTED_TRIAL_COUNT);
  const toCells = (trial) =>
    [`no. ${trial.number}`, trial.structure, trial.strategy, trial.trainer, trial.weights, createNumericCell(formatScore(trial.E, 4))];
  return createCard(`${formatCount(trials.length, "network")} tried`,
    createHint("Each dot is a network: lower is more accurate, further left is smaller. The line joins the best for their size."),
    createTrialChart(trials, chartWidth),
    createTable(["Best trials", "Structure", "Strategy", "Trainer", "Weights", "E"], bestTrials.map(toCells)));
}
