// The page's state is in its fields and in the URL fragment, which the browser never sends.
const DEBOUNCE_MS = 100;
const FIELDS = ["formula", "wrt", "given", "answer"];
const DEFAULT_STATE = { formula: String.raw`\frac{1}{2}\|X\theta - y\|^2`, wrt: "theta" };
const clientId = crypto.randomUUID();
const requestCounts = {};
const selection = { tab: "gradient", target: "numpy" };
let copyText = "";
let debounceTimer;

const getElement = (id) => document.getElementById(id);
const readFields = () => Object.fromEntries(FIELDS.map((id) => [id, getElement(id).value]));

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function writeFields(values) {
  for (const id of FIELDS) if (id in values) getElement(id).value = values[id];
}

// Resolves to null if a newer request on the same channel has replaced this one.
async function sendRequest(channel, fields) {
  const count = (requestCounts[channel] = (requestCounts[channel] ?? 0) + 1);
  const key = `${clientId}:${channel}`;
  const body = JSON.stringify({ ...readFields(), target: selection.target, key, ...fields });
  getElement(channel).ariaBusy = true;
  const result = await fetch("api", { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ error: "The server does not respond. Start it again with `derive serve`." }));
  if (count !== requestCounts[channel]) return null;
  if (result.cancelled) return sendRequest(channel, fields); // an older request arrived later
  getElement(channel).ariaBusy = false;
  return result;
}

function showError(container, { error, suggestions = [] }) {
  const buttons = suggestions.map(({ description, formula, given }) => {
    const onclick = () => {
      writeFields({ formula, given });
      getElement("formula").focus();
      refreshPage();
    };
    return createElement("button", { className: "suggestion", onclick }, description);
  });
  container.replaceChildren(createElement("pre", { className: "error", tabIndex: 0 }, error), ...buttons);
}

function removeDeclaration(text, name) {
  const removeName = (statement) => {
    const [, names, shape] = statement.match(/^([\w\s,]+):(.*)$/) ?? [];
    const declared = names?.split(",").map((each) => each.trim()) ?? [];
    if (!declared.includes(name) || declared.some((each) => /\s/.test(each))) return [statement];
    const others = declared.filter((each) => each !== name);
    return others.length ? [`${others.join(", ")}:${shape}`] : [];
  };
  const lines = text.split("\n").map((line) => line.split(";").flatMap(removeName).join(";"));
  return lines.filter(Boolean).join("\n");
}

function declareShape(name, declaration) {
  const { formula, given } = readFields();
  const added = declaration.trim() && `${name}: ${declaration}`;
  writeFields({
    formula: removeDeclaration(formula, name),
    given: [added, removeDeclaration(given, name)].filter(Boolean).join("\n"),
  });
  refreshPage();
}

// Replaces the children, and keeps the keyboard focus on the element with the same id.
function replaceKeepingFocus(container, children) {
  const focusedId = container.contains(document.activeElement) && document.activeElement.id;
  container.replaceChildren(...children);
  if (focusedId) getElement(focusedId)?.focus();
}

function showShapes(shapes) {
  const rows = shapes.map(({ name, declaration, inferred }) => {
    const onchange = (event) => declareShape(name, event.target.value);
    const input = createElement("input", { id: `shape-${name}`, value: declaration, onchange });
    return createElement("label", {}, name, input, createElement("small", {}, inferred ? "inferred" : ""));
  });
  replaceKeepingFocus(getElement("shapes").lastElementChild, rows);
  getElement("shapes").hidden = false;
}

function markSelectedTab() {
  for (const tab of getElement("tabs").children) {
    const isSelected = tab.name === selection.tab;
    Object.assign(tab, { ariaSelected: isSelected, tabIndex: isSelected ? 0 : -1 });
  }
  getElement("panel").setAttribute("aria-labelledby", `tab-${selection.tab}`);
}

function selectTab(name) {
  selection.tab = name;
  markSelectedTab();
  refreshPanel();
}

function showTabs(sections) {
  const titles = { ...sections, code: "Code", grade: "Check my answer" };
  const tabs = Object.entries(titles).map(([name, title]) =>
    createElement("button", { id: `tab-${name}`, name, role: "tab", onclick: () => selectTab(name) }, title));
  replaceKeepingFocus(getElement("tabs"), tabs);
  if (selection.tab in titles) markSelectedTab();
  else selectTab(tabs[0].name);
}

function moveTabFocus(event) {
  const tabs = [...getElement("tabs").children];
  const current = tabs.indexOf(event.target);
  const index = { ArrowRight: current + 1, ArrowLeft: current - 1, Home: 0, End: -1 }[event.key];
  if (index === undefined) return;
  event.preventDefault();
  tabs.at(index % tabs.length).focus();
  selectTab(document.activeElement.name);
}

async function refreshPreview() {
  const result = await sendRequest("preview", { action: "describe" });
  if (!result) return;
  getElement("results").hidden = Boolean(result.error);
  if (result.error) return showError(getElement("preview"), result);
  getElement("preview").innerHTML = result.html; // the server escapes the user's text
  showShapes(result.shapes);
  showTabs(result.sections);
  const options = result.targets.map((name) => new Option(name, name, false, name === selection.target));
  getElement("target").replaceChildren(...options);
}

async function refreshPanel() {
  const { tab } = selection;
  const content = getElement("content");
  history.replaceState(null, "", `#${new URLSearchParams({ ...readFields(), ...selection })}`);
  getElement("code-options").hidden = tab !== "code";
  getElement("answer-options").hidden = tab !== "grade";
  getElement("copy").hidden = true;
  const action = tab === "code" || tab === "grade" ? tab : "derive";
  const result = await sendRequest("content", { action, section: tab });
  if (!result) return;
  if (tab === "grade" && !getElement("answer").value.trim()) return content.replaceChildren();
  // An error's suggestions rewrite the problem only where the preview shows them.
  if (result.error) return showError(content, { error: result.error });
  if (action === "derive") content.innerHTML = result.html;
  else {
    const className = action === "code" ? "" : result.correct ? "correct" : "incorrect";
    content.replaceChildren(createElement("pre", { className, tabIndex: 0 }, result.code ?? result.message));
  }
  copyText = result.latex ?? result.code;
  Object.assign(getElement("copy"), { hidden: !copyText, textContent: result.latex ? "Copy LaTeX" : "Copy code" });
}

function refreshPage() {
  requestCounts.files = (requestCounts.files ?? 0) + 1;
  getElement("files").replaceChildren();
  refreshPreview();
  refreshPanel();
}

async function showDownloadLinks() {
  const container = getElement("files");
  container.replaceChildren("Deriving…");
  const result = await sendRequest("files", { action: "files" });
  if (!result) return;
  if (result.error) return container.replaceChildren(result.error);
  container.replaceChildren(...Object.entries(result.files).map(([name, text]) =>
    createElement("a", { href: URL.createObjectURL(new Blob([text])), download: name }, name)));
}

async function loadExamples() {
  const examples = await (await fetch("examples")).json();
  const select = getElement("examples");
  select.append(...examples.map(({ title }, index) => new Option(title, index)));
  select.onchange = () => {
    if (!select.value) return;
    writeFields({ wrt: "", answer: "", ...examples[select.value] });
    refreshPage();
  };
}

function restoreState() {
  const saved = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  writeFields({ wrt: "", given: "", answer: "", ...("formula" in saved ? saved : DEFAULT_STATE) });
  for (const name in selection) selection[name] = saved[name] ?? selection[name];
  refreshPage();
}

for (const id of FIELDS) {
  getElement(id).oninput = () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(refreshPage, DEBOUNCE_MS);
  };
}
getElement("tabs").onkeydown = moveTabFocus;
getElement("target").onchange = (event) => {
  selection.target = event.target.value;
  getElement("files").replaceChildren();
  refreshPanel();
};
getElement("copy").onclick = async (event) => {
  await navigator.clipboard.writeText(copyText);
  event.target.textContent = "Copied";
};
getElement("download").onclick = showDownloadLinks;
addEventListener("hashchange", restoreState);
restoreState();
loadExamples();
