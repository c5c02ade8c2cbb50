// The entry point: routes the URL's fragment to a view, and polls the service while the page is visible.

import { createElement, createStateBadge, setChildren, showError } from "./elements.js";
import { fetchJson, getStudyHash } from "./requests.js";
import { createStudyView } from "./study.js";
import { createUploadView } from "./upload.js";

const BUSY_POLL_INTERVAL_MS = 700;
const IDLE_POLL_INTERVAL_MS = 3000;
const [studyList, connectionAlert, viewContainer] = ["studies", "offline", "view"].map((id) => document.getElementById(id));
const getSelectedStudyName = () => new URLSearchParams(location.hash.slice(1)).get("study");
const studyListHeading = studyList.appendChild(createElement("h2", { hidden: true }, "Studies"));
const studyLinks = new Map();
let currentView, pollTimer, renderedListKey;
let uploadView; // kept while the user looks at a study, until its search has started

history.replaceState(null, "", location.pathname + location.hash); // removes the token from the URL
const serviceInfo = await fetchJson("options").catch((error) => {
  showError(connectionAlert, error.message);
  throw error;
});

function addStudyLink(name) {
  const link = createElement("a", { href: getStudyHash(name) }, createElement("span", { title: name }, name), createElement("span"));
  studyListHeading.after(link);
  studyLinks.set(name, link);
  return link;
}

/** The links are updated in place, since replacing one would lose the keyboard focus or a click in progress. */
function renderStudyList(studies) {
  const selectedName = getSelectedStudyName();
  const listKey = JSON.stringify([selectedName, studies.map(({ name, state, queued }) => [name, state, queued])]);
  if (listKey === renderedListKey) return;
  renderedListKey = listKey;
  const names = new Set(studies.map(({ name }) => name));
  for (const [name, link] of studyLinks) {
    if (names.has(name)) continue;
    link.remove();
    studyLinks.delete(name);
  }
  studyListHeading.hidden = names.size === 0;
  for (const study of studies) {
    const link = studyLinks.get(study.name) ?? addStudyLink(study.name);
    link.ariaCurrent = study.name === selectedName ? "page" : null;
    link.lastChild.replaceWith(createStateBadge(study));
  }
}

async function pollService() {
  let isBusy = false;
  try {
    if (!document.hidden) {
      const [studies] = await Promise.all([fetchJson("studies"), currentView.refresh?.()]);
      renderStudyList(studies);
      isBusy = studies.some((study) => study.state === "running") || currentView.isBusy?.();
      connectionAlert.hidden = true;
    }
  } catch (error) {
    showError(connectionAlert, error.message);
  }
  document.body.classList.toggle("stale", !connectionAlert.hidden);
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollService, isBusy ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS);
}

function openStartedStudy(studyName) {
  uploadView = undefined;
  location.hash = getStudyHash(studyName);
}

function renderRoute() {
  const studyName = getSelectedStudyName();
  currentView = studyName === null
    ? (uploadView ??= createUploadView(serviceInfo, openStartedStudy))
    : createStudyView(studyName, serviceInfo, pollService);
  document.title = studyName === null ? "structsearch" : `${studyName} · structsearch`;
  setChildren(viewContainer, currentView.element);
  scrollTo(0, 0);
  pollService();
}

addEventListener("hashchange", renderRoute);
document.addEventListener("visibilitychange", pollService);
document.getElementById("new").addEventListener("click", () => {
  if (getSelectedStudyName() !== null) return;
  uploadView = undefined;
  renderRoute();
});
for (const eventType of ["dragover", "drop"]) addEventListener(eventType, (event) => event.preventDefault());
renderRoute();
