const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

// The URL fragment stores the metrics, the learner and the section, so that a link restores them.
const readState = () => new URLSearchParams(location.hash.slice(1));

function updateState(name, value) {
  const state = readState();
  if (value === null) state.delete(name);
  else state.set(name, value);
  history.replaceState(null, "", "#" + state);
  applyState();
}

function applyState() {
  const state = readState();
  for (const select of queryAll("select.metric")) {
    const metric = state.get(select.name);
    select.selectedIndex = Math.max(0, [...select.options].findIndex((option) => option.value === metric));
    for (const section of queryAll(`[data-task="${select.name}"]`)) {
      section.hidden = Number(section.dataset.metric) !== select.selectedIndex;
    }
  }
  const buttons = queryAll(".legend button");
  const selected = buttons.find((button) => button.value === state.get("learner"));
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === selected?.value);
  for (const series of queryAll("figure [data-learner]")) {
    series.style.opacity = selected && series.dataset.learner !== selected.dataset.learner ? 0.12 : "";
  }
}

function scrollToSection() {
  const section = document.getElementById(readState().get("at") ?? location.hash.slice(1));
  if (section) {
    section.open = true;
    section.scrollIntoView();
  }
}

function downloadText(filename, type, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = filename.replace(/[^\p{L}\p{N}.-]+/gu, "-");
  link.click();
}

function quoteCsvField(text) {
  // A spreadsheet would evaluate such text as a formula.
  const isFormula = /^[=@\t\r]|^[+-](?![\d.]*(e[+-]?\d+)?$)/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function downloadTable(container) {
  const getText = (element) => element.textContent.replace(/\s+/g, " ").trim();
  const captions = queryAll("h3, .note", container).map(getText);
  const tableRows = queryAll("tr", container).map((row) => [...row.cells].map(getText));
  const rows = [...tableRows, [], ...captions.map((caption) => [caption])];
  const csv = rows.map((row) => row.map(quoteCsvField).join(",")).join("\r\n");
  downloadText(captions[0] + ".csv", "text/csv", "\ufeff" + csv);
}

function downloadFigure(figure) {
  const svg = figure.querySelector("svg").cloneNode(true);
  const addElement = (tag, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  };
  let { width, height } = svg.viewBox.baseVal;
  const entries = "needsLegend" in figure.dataset ? queryAll("button", document.querySelector(".legend")) : [];
  for (const [index, entry] of entries.entries()) {
    const y = 14 + 13 * index;
    const { colour, dashes } = entry.dataset;
    addElement("path", { d: `M${width + 4} ${y - 3}h18`, stroke: colour, "stroke-width": 2, "stroke-dasharray": dashes });
    addElement("text", { x: width + 27, y, "font-size": 9, "font-family": "sans-serif" }, entry.value);
  }
  if (entries.length) {
    width += 32 + Math.max(...entries.map((entry) => 0.7 * entry.offsetWidth || 6 * entry.value.length));
  }
  height = Math.max(height, 13 * entries.length + 8);
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("width", width + "pt");
  svg.setAttribute("height", height + "pt");
  downloadText(figure.dataset.name + ".svg", "image/svg+xml", new XMLSerializer().serializeToString(svg));
}

addEventListener("click", (event) => {
  const target = event.target.closest("button, nav a");
  if (target?.matches("nav a")) {
    event.preventDefault();
    updateState("at", target.hash.slice(1));
    scrollToSection();
  } else if (target?.matches(".legend button")) {
    updateState("learner", readState().get("learner") === target.value ? null : target.value);
  } else if (target?.closest("figure")) {
    downloadFigure(target.closest("figure"));
  } else if (target) {
    downloadTable(target.closest(".report-table"));
  }
});
addEventListener("change", (event) => updateState(event.target.name, event.target.value));
addEventListener("hashchange", () => {
  applyState();
  scrollToSection();
});

let closedDetails = [];
addEventListener("beforeprint", () => {
  closedDetails = queryAll("details:not([open])");
  // Only one of the elements that share a name can be open.
  for (const details of queryAll("details.dataset")) details.removeAttribute("name");
  for (const details of closedDetails) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of closedDetails) details.open = false;
  for (const details of queryAll("details.dataset")) details.name = "dataset";
});
applyState();
scrollToSection();
