// A file chooser with the options for reading the file. The options keep their values when another file is chosen.

import { createDisclosure, createElement, createField, createFieldGrid, createSelect, setChildren, setChoices } from "./elements.js";
import { createOptionFields, getFormEntries } from "./option_controls.js";
import { buildUpload, fetchJson } from "./requests.js";

const SHEETLESS_FILE_NAME = /\.(csv|tsv|txt|dat|parquet)$/i;

function createDropZone(label, maxMegabytes, onFile) {
  const fileInput = createElement("input", { type: "file", class: "visually-hidden", "aria-label": label });
  const caption = createElement("small", {}, `CSV or other text, Excel, MATLAB or Parquet, up to ${maxMegabytes} MB`);
  function acceptFile(file) {
    dropZone.classList.remove("drag-over");
    if (file) {
      dropZone.classList.add("filled");
      setChildren(caption, file.name);
      onFile(file);
    }
    fileInput.value = ""; // so that choosing the same file again, once it is corrected, fires a change event
  }
  fileInput.addEventListener("change", () => acceptFile(fileInput.files[0]));
  const dropZone = createElement("label", {
    class: "drop",
    ondragover: () => dropZone.classList.add("drag-over"),
    ondragleave: () => dropZone.classList.remove("drag-over"),
    ondrop: (event) => acceptFile(event.dataTransfer.files[0]),
  }, fileInput, createElement("strong", {}, "Drop a table here, or ", createElement("u", {}, "choose a file")), caption);
  return dropZone;
}

/** `onChange` is called when the file or a reading option has changed. */
export function createTableInput(label, serviceInfo, onChange) {
  let file;
  let sheetsLoaded = Promise.resolve();
  const sheetSelect = createSelect({ name: "sheet" }, []);
  const sheetGrid = createFieldGrid(createField(serviceInfo.options.sheet.title, sheetSelect));
  const otherOptions = createOptionFields(serviceInfo.options, serviceInfo.reading.filter((name) => name !== "sheet"));
  const optionsForm = createElement("form", { hidden: true, onchange: onChange, onsubmit: (event) => event.preventDefault() },
    sheetGrid, createDisclosure("Reading options", createFieldGrid(otherOptions)));

  async function loadSheets(workbook) {
    const fetchSheets = async () => fetchJson("sheets", "POST", buildUpload([["file", workbook]], serviceInfo.max_upload));
    // If this request fails, the request that reads the table fails too and reports the cause.
    const response = SHEETLESS_FILE_NAME.test(workbook.name) ? null : await fetchSheets().catch(() => null);
    if (workbook !== file) return;
    const sheets = response?.sheets ?? [];
    setChoices(sheetSelect, [["", "automatic"], ...sheets]);
    sheetGrid.hidden = sheets.length < 2;
  }

  const dropZone = createDropZone(label, serviceInfo.max_upload, (chosenFile) => {
    file = chosenFile;
    optionsForm.hidden = false;
    sheetGrid.hidden = true;
    sheetsLoaded = loadSheets(file);
    onChange();
  });

  /** Return the multipart body with the file, the reading options and the further [name, value] `entries`. */
  async function buildBody(entries = []) {
    if (!file) throw new Error("Choose a table first.");
    await sheetsLoaded;
    return buildUpload([["file", file], ...getFormEntries(optionsForm), ...entries], serviceInfo.max_upload);
  }

  return { element: createElement("div", {}, dropZone, optionsForm), buildBody };
}
