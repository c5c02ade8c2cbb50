// Downloads of the selected network, in each export format that can hold it.

import { createCard, createElement, createErrorAlert, createField, createFieldGrid, createNoteList, createSelect, setChildren, withErrorAlert } from "./elements.js";
import { downloadFile, getStudyPath } from "./requests.js";

const SOURCE_CODE_SUFFIXES = [".c", ".m", ".py"]; // their file names must be ASCII identifiers
const INTEGER_PRECISION = "int16"; // only for C, and not for a series
const MAX_STUDY_NAME_LENGTH = 36;

/** Return a file name without a suffix, such as "concrete_best". */
export function buildFileStem(studyName, networkName, isIdentifier = false) {
  const separators = isIdentifier ? /[^a-z0-9]+/gi : /[^\p{L}\p{N}]+/gu;
  const sanitize = (text) => text.replace(separators, "_").replace(/^_|_$/g, "");
  const prefix = [...sanitize(studyName)].slice(0, MAX_STUDY_NAME_LENGTH).join("");
  const isValidPrefix = isIdentifier ? /^[a-z]/i.test(prefix) : prefix !== "";
  return [!isValidPrefix && "model", prefix, sanitize(networkName)].filter(Boolean).join("_");
}

export function createDownloadPanel(studyName, modelInfo, serviceInfo, getNetworkName) {
  const [alert, notes, description] = [createErrorAlert(), createElement("div"), createElement("p", { class: "hint" })];
  const precisions = serviceInfo.precisions.filter((name) => name !== INTEGER_PRECISION || !modelInfo.time_column);
  const precisionSelect = createSelect({ onchange: refresh }, precisions);
  const formatList = createElement("div", { class: "formats" });

  async function downloadFormat({ suffix, beside }) {
    setChildren(notes);
    const [pick, precision] = [getNetworkName(), precisionSelect.value];
    const stem = buildFileStem(studyName, pick, SOURCE_CODE_SUFFIXES.includes(suffix));
    for (const fileSuffix of [...beside, suffix]) {
      const query = new URLSearchParams({ format: fileSuffix.slice(1), pick, precision, stem });
      setChildren(notes, createNoteList(await downloadFile(getStudyPath(studyName, `/export?${query}`), stem + fileSuffix)));
    }
  }

  function refresh() {
    setChildren(description, `The network “${getNetworkName()}”, as chosen above.`);
    setChildren(notes);
    alert.hidden = true;
    showFormats();
  }

  const createFormatButton = (format) =>
    createElement("button", { class: "format", onclick: withErrorAlert(alert, () => downloadFormat(format)) },
      createElement("strong", {}, format.suffix), createElement("small", {}, format.about));
  const formats = serviceInfo.formats.filter((format) => format.series || !modelInfo.time_column);

  function showFormats() {
    const isAvailable = ({ suffix }) => precisionSelect.value !== INTEGER_PRECISION || suffix === ".c";
    setChildren(formatList, ...formats.filter(isAvailable).map(createFormatButton));
  }

  showFormats();
  const element = createCard("Download the model",
    description, createFieldGrid(createField("Precision", precisionSelect)),
    formatList, alert, notes);
  return { element, refresh };
}
