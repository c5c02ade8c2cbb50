// The view of one study: its progress while it runs, then its result, predictions and downloads.

import { createDownloadPanel } from "./downloads.js";
import {
  createCachedRegion, createElement, createErrorAlert, createField, createFieldGrid, createHint, createNoteList, createSelect,
  createStateBadge, createWarning, setChildren, setChoices, withErrorAlert,
} from "./elements.js";
import { formatCount, formatDuration } from "./formatting.js";
import { createPredictPanel } from "./predict.js";
import { createProfilerPanel } from "./profiler.js";
import { createProgressCard, createTrialCard } from "./progress.js";
import { createRefitPanel } from "./refit.js";
import { fetchJson, getStudyPath } from "./requests.js";
import { createDataCard, getResultTitle, listNetworks, renderResult } from "./result.js";
import { createStudyActions } from "./study_actions.js";

const CARD_PADDING = 48;
const MIN_CHART_WIDTH = 300;

/** The result, with the page's one choice of network. Its panels are created once, so typed inputs outlive a new result. */
function createResultSection(studyName, serviceInfo, onNetworkChange) {
  const networkSelect = createSelect({ name: "pick", onchange: onNetworkChange }, []);
  const [title, scores] = [createElement("h2"), createElement("div")];
  const element = createElement("div", { hidden: true },
    createElement("section", { class: "card" }, title,
      createFieldGrid(createField("Network", networkSelect, "For the scores, predictions and downloads.")), scores));
  let panels, selection, renderedKey, renderedState;

  function pickNetwork(name) {
    networkSelect.value = name;
    onNetworkChange();
  }

  async function update(study, chartWidth) {
    if (!study.best || (study.provisional && study.state === "running")) {
      element.hidden = true;
      return;
    }
    const networks = listNetworks(study);
    const getKey = () => JSON.stringify([networks, networkSelect.value]);
    if (getKey() !== renderedKey) {
      setChoices(networkSelect, networks.map(({ name, structure }) => [name, `${name}: ${structure}`]));
      const [networkName, key] = [networkSelect.value, getKey()];
      const modelInfo = await fetchJson(getStudyPath(studyName, `/model?${new URLSearchParams({ pick: networkName })}`));
      selection = { networkName, modelInfo };
      if (!panels) {
        panels = [
          createPredictPanel(studyName, serviceInfo, () => selection),
          createProfilerPanel(studyName, () => selection),
          createDownloadPanel(studyName, modelInfo, serviceInfo, () => networkSelect.value),
        ];
        element.append(...panels.map((panel) => panel.element));
      }
      for (const panel of panels) panel.refresh(); // not for a change of state, which must not interrupt typing
      [renderedKey, renderedState] = [key, undefined];
    }
    setChildren(title, getResultTitle(study));
    if (study.state !== renderedState) {
      const network = networks.find(({ name }) => name === selection.networkName);
      setChildren(scores, renderResult(study, network, selection.modelInfo, { chartWidth, onPick: pickNetwork }));
      renderedState = study.state;
    }
    element.hidden = false;
  }

  return { element, update };
}

/** The findings that must be seen without opening the notes on the result. */
function listWarnings({ source_study: sourceStudy, monotone = [] }) {
  const contradictions = monotone.filter(({ contradicted }) => contradicted)
    .map(({ input, direction }) => `The rows contradict the constraint that the prediction is ${direction} in '${input}'.`);
  return [...(sourceStudy?.warnings ?? []), ...contradictions];
}

/** `pollService` refreshes the whole page, this view included. */
export function createStudyView(studyName, serviceInfo, pollService) {
  const [summaryRegion, progressRegion, dataRegion, trialRegion] = Array.from({ length: 4 }, createCachedRegion);
  const [alert, heading] = [createErrorAlert(), createElement("h1", {}, studyName)];
  const actions = createStudyActions(studyName, alert, { onChanged: pollService, onDelete: deleteStudy });
  const resultSection = createResultSection(studyName, serviceInfo, withErrorAlert(alert, refresh));
  const refitPanel = createRefitPanel(studyName, serviceInfo);
  let study;
  let isDeleted = false;
  let pendingRender = Promise.resolve();

  async function deleteStudy() {
    if (!confirm(`Delete '${studyName}' with its models? This cannot be undone.`)) return;
    isDeleted = true;
    await pendingRender;
    await fetchJson(getStudyPath(studyName), "DELETE").catch((error) => {
      isDeleted = false;
      throw error;
    });
    location.hash = "";
  }

  async function render() {
    const previousState = study?.state;
    study = await fetchJson(getStudyPath(studyName));
    const { state, queued, targets, inputs, rows, seconds } = study;
    const timing = state !== "finished" && (await fetchJson(getStudyPath(studyName, "/progress")));
    if (state !== previousState) alert.hidden = true;
    actions.update(study);
    refitPanel.update(study);
    await summaryRegion.update([state, queued, !timing && seconds], () => {
      setChildren(heading, studyName, " ", createStateBadge(study));
      const duration = timing ? "" : ` The search took ${formatDuration(seconds)}.`;
      const text = `Predicts ${targets.join(", ")} from ${formatCount(inputs.length, "input")}, with ${formatCount(rows.total, "row")}.${duration}`;
      return [createElement("p", {}, text), createElement("div", { class: "lead" }, createNoteList(study.notes)), ...listWarnings(study).map((warning) => createWarning(warning))];
    });
    await progressRegion.update([state, queued, study.progress, study.error, study.best, timing], () => timing && createProgressCard(study, timing));
    const chartWidth = Math.max(trialRegion.element.clientWidth - CARD_PADDING, MIN_CHART_WIDTH);
    await resultSection.update(study, chartWidth);
    await dataRegion.update([study.ignored, study.outliers], () => createDataCard(study));
    await trialRegion.update([study.trials, chartWidth], async () =>
      study.trials > 0 && createTrialCard(await fetchJson(getStudyPath(studyName, "/trials")), chartWidth));
  }

  /** Renders are serialised, so that an older response never overwrites a newer one. */
  function refresh() {
    const currentRender = pendingRender.then(() => isDeleted || render()).catch((error) => {
      if (error.status !== 404) throw error;
      isDeleted = true;
      setChildren(element, createElement("h1", {}, studyName), createHint("There is no such study. It may have been deleted."));
    });
    pendingRender = currentRender.catch(() => {}); // the caller reports the error
    return currentRender;
  }

  const element = createElement("div", {},
    createElement("header", {}, heading, actions.element), alert,
    [summaryRegion, progressRegion, resultSection, refitPanel, dataRegion, trialRegion].map((part) => part.element));
  return { element, refresh, isBusy: () => !isDeleted && study?.state === "running" };
}
