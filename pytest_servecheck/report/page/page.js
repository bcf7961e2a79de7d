// Draws the matrix. Text enters the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const { targets, rules } = JSON.parse(byId("data").textContent);
const grid = byId("grid");
const unfolded = new Set();

// The most urgent first. Each has a sign and a word, so that colour is never the only cue.
const STATES = {
  regressed: "↓",
  blocks: "■",
  failed: "✕",
  accepted: "~",
  fixed: "↑",
  known: "!",
  "not-run": "○",
  passed: "✓",
  unsupported: "–",
};
const URGENCY = Object.keys(STATES);
const RAN = ["passed", "failed", "known"];
const some = (test) => (cells) => cells.some(test);
const SHOW = {
  everything: () => true,
  "what blocks or failed": some((cell) => cell.blocks || cell.outcome === "failed"),
  regressions: some((cell) => cell.change === "regressed"),
  fixes: some((cell) => cell.change === "fixed"),
  "where targets differ": (cells) => new Set(cells.filter(ran).map(ending)).size > 1,
  ...Object.fromEntries(
    [...RAN, "not-run", "unsupported"].map((name) => [name, some((c) => c.outcome === name)]),
  ),
};

function ran(cell) {
  return RAN.includes(cell.outcome);
}

function ending(cell) {
  return `${cell.outcome} ${cell.fields?.Symptom}`;
}

function stateOf(cell) {
  if (cell.change === "regressed") return cell.blocks ? "regressed" : "accepted";
  if (cell.blocks) return "blocks";
  return cell.change === "fixed" ? "fixed" : cell.outcome;
}

function urgency(cell) {
  return URGENCY.indexOf(stateOf(cell));
}

function make(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

function badge(state, text = state) {
  const sign = make("span", { ariaHidden: "true" }, `${STATES[state]} `);
  return make("span", { className: `badge ${state}` }, sign, text);
}

function areaOf(rule) {
  return rule.id.split(".")[0];
}

function selectorOf(rule, check) {
  return check.case ? `${rule.id}:${check.case}` : rule.id;
}

function searchText(cell) {
  cell.words ??= [cell.outcome, cell.change, cell.text, ...Object.values(cell.fields ?? {})]
    .join("\n")
    .toLowerCase();
  return cell.words;
}

// The rules that the controls leave, each with its remaining checks, the most urgent first.
function chosenRules(columns) {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const area = byId("area").value;
  const cellsOf = (check) => columns.map((column) => check.cells[column]).filter(Boolean);
  const keeps = (rule, check) => {
    const [name, cells] = [selectorOf(rule, check).toLowerCase(), cellsOf(check)];
    const has = (word) => name.includes(word) || cells.some((c) => searchText(c).includes(word));
    return cells.length && SHOW[byId("show").value](cells) && words.every(has);
  };
  const rank = (check) => Math.min(...cellsOf(check).map(urgency));
  return rules
    .filter((rule) => !area || areaOf(rule) === area)
    .map((rule) => ({ rule, checks: rule.checks.filter((check) => keeps(rule, check)) }))
    .filter(({ checks }) => checks.length)
    .map(({ rule, checks }) => ({ rule, checks: checks.sort((a, b) => rank(a) - rank(b)) }))
    .sort((a, b) => rank(a.checks[0]) - rank(b.checks[0]));
}

function draw() {
  const chosen = byId("target").value;
  const columns = chosen ? [Number(chosen)] : [...targets.keys()];
  const found = chosenRules(columns);
  const heads = columns.map((column) => columnHead(targets[column]));
  const head = make("tr", {}, make("th", { scope: "col" }, "Rule"), ...heads);
  const bodies = found.map(({ rule, checks }) => ruleBody(rule, checks, columns));
  grid.replaceChildren(make("thead", {}, head), ...bodies);
  grid.querySelector("button")?.setAttribute("tabindex", 0);
  const count = (entries) => entries.reduce((sum, { checks }) => sum + checks.length, 0);
  byId("matches").value = found.length
    ? `${count(found)} of ${count(rules)} cases, in ${found.length} of ${rules.length} rules`
    : "No check matches.";
}

function columnHead({ spec, baseline }) {
  // A long spec breaks after its colon.
  const parts = spec.split(/(?<=:)/).flatMap((part) => [part, make("wbr", {})]);
  const role = baseline && !spec.includes("(baseline") ? [make("small", {}, " baseline")] : [];
  return make("th", { scope: "col" }, ...parts, ...role);
}

function ruleBody(rule, checks, columns) {
  const row = (name, own) =>
    make("tr", {}, make("th", { scope: "row" }, name), ...columns.map((c) => cellOf(rule, own, c)));
  if (checks.length === 1) {
    const name = make("span", { className: "name" }, selectorOf(rule, checks[0]));
    return make("tbody", {}, row(name, checks));
  }
  const count = make("small", {}, ` ${checks.length} cases`);
  const toggle = make("button", { className: "name", tabIndex: -1 }, rule.id, count);
  const top = row(toggle, checks);
  const body = make("tbody", {});
  const caseRow = (check) => row(make("span", { className: "name case" }, check.case), [check]);
  const fill = () => {
    toggle.ariaExpanded = unfolded.has(rule);
    while (top.nextSibling) top.nextSibling.remove();
    if (unfolded.has(rule)) body.append(...checks.map(caseRow));
  };
  toggle.onclick = () => {
    if (!unfolded.delete(rule)) unfolded.add(rule);
    fill();
  };
  body.append(top);
  fill();
  return body;
}

function cellOf(rule, checks, column) {
  const present = checks.filter((check) => check.cells[column]);
  if (!present.length) return make("td", { className: "absent" }, "absent");
  present.sort((a, b) => urgency(a.cells[column]) - urgency(b.cells[column]));
  const states = present.map((check) => stateOf(check.cells[column]));
  const alike = states.filter((state) => state === states[0]).length;
  const text = alike < checks.length ? `${alike}/${checks.length} ${states[0]}` : states[0];
  const onclick = () => showEvidence(rule, present, column);
  return make("td", {}, make("button", { tabIndex: -1, onclick }, badge(states[0], text)));
}

function showEvidence(rule, checks, column) {
  byId("evidence-title").textContent = `${rule.id} on ${targets[column].spec}`;
  const entries = checks.map((check, index) => evidenceOf(rule, check, column, index === 0));
  byId("evidence-body").replaceChildren(...entries);
  byId("evidence").showModal();
  byId("evidence").scrollTop = 0;
}

function evidenceOf(rule, check, column, open) {
  const cell = check.cells[column];
  const state = stateOf(cell);
  const outcome = state === cell.outcome ? "" : { Outcome: cell.outcome };
  const fields = Object.entries({ ...outcome, ...cell.fields }).flatMap(([label, text]) => [
    make("dt", {}, label),
    make("dd", {}, ["Evidence", "Log"].includes(label) ? make("pre", {}, text) : text),
  ]);
  if (cell.repeat) fields.push(make("dt", {}, "Repeat"), repeatCommand(cell.repeat));
  const title = make("summary", {}, badge(state), " ", make("bdi", {}, check.case || rule.id));
  return make("details", { open }, title, make("p", {}, cell.text ?? ""), make("dl", {}, ...fields));
}

function repeatCommand(command) {
  const text = make("pre", {}, command);
  const button = make("button", {}, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      button.textContent = "Selected";
    }
  };
  return make("dd", { className: "repeat" }, text, button);
}

// The matrix is one stop for Tab. Within it the arrow keys step over cells that have no button.
function moveFocus(event) {
  const cell = event.target.closest("td, th");
  const across = [...cell.parentNode.cells];
  const down = [...grid.rows].map((row) => row.cells[cell.cellIndex]);
  const after = (line) => line.slice(line.indexOf(cell) + 1);
  const ways = {
    ArrowRight: () => after(across),
    ArrowLeft: () => after(across.reverse()),
    ArrowDown: () => after(down),
    ArrowUp: () => after(down.reverse()),
    Home: () => across,
    End: () => across.reverse(),
  };
  if (!ways[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = ways[event.key]().find((each) => each.querySelector("button"));
  next?.querySelector("button").focus();
}

function fillMenu(id, entries) {
  byId(id).append(...entries.map(([text, value]) => new Option(text, value)));
  byId(id).onchange = draw;
}

const twice = (name) => [name, name];
fillMenu("show", Object.keys(SHOW).map(twice));
fillMenu("area", [["all", ""], ...[...new Set(rules.map(areaOf))].map(twice)]);
fillMenu("target", [["all", ""], ...targets.map(({ spec }, column) => [spec, column])]);
byId("search").oninput = draw;
grid.onkeydown = moveFocus;
grid.addEventListener("focusin", (event) => {
  grid.querySelector('[tabindex="0"]')?.setAttribute("tabindex", -1);
  event.target.tabIndex = 0;
});
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== byId("search") && !byId("evidence").open) {
    event.preventDefault();
    byId("search").focus();
  }
};
draw();
byId("blocked").remove();
byId("live").hidden = false;
