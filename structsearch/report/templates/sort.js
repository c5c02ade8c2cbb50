const collator = new Intl.Collator("en", { numeric: true });

function sortByColumn(heading) {
  const body = heading.closest("table").tBodies[0];
  const isNumeric = heading.classList.contains("number");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const cell of heading.parentElement.cells) cell.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const entries = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent;
    const value = isNumeric ? parseFloat(text.replaceAll(",", "").replaceAll("−", "-")) : text;
    return { row, value, isEmpty: isNumeric ? Number.isNaN(value) : !text };
  });
  const compareValues = isNumeric ? (a, b) => a - b : collator.compare;
  entries.sort((a, b) => a.isEmpty - b.isEmpty || sign * compareValues(a.value, b.value) || 0);
  body.replaceChildren(...entries.map((entry) => entry.row));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortByColumn(heading));
}
