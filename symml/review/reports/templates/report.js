"use strict";
const getElement = (id) => document.getElementById(id);
const collator = new Intl.Collator(undefined, { numeric: true });

// Clicking a column heading cycles through ascending, descending and the original order.
function enableSorting(section) {
  const body = section.querySelector("tbody");
  const originalRows = [...body.rows];
  const headings = [...section.querySelectorAll("th")];
  headings.forEach((heading, columnIndex) => heading.addEventListener("click", () => {
    const nextOrders = { null: "ascending", ascending: "descending", descending: null };
    const order = nextOrders[heading.ariaSort];
    headings.forEach((other) => { other.ariaSort = other === heading ? order : null; });
    const rows = [...originalRows];
    if (order) {
      const isNumeric = heading.classList.contains("number");
      const sign = order === "ascending" ? 1 : -1;
      rows.sort((a, b) => compareCells(a.cells[columnIndex], b.cells[columnIndex], isNumeric, sign));
    }
    body.append(...rows);
  }));
}

// Empty cells sort last in both directions. `sign` is 1 for ascending and -1 for descending.
function compareCells(a, b, isNumeric, sign) {
  if (!a.textContent || !b.textContent) return Number(!a.textContent) - Number(!b.textContent);
  if (isNumeric) return sign * (Number(a.dataset.value) - Number(b.dataset.value));
  return sign * collator.compare(a.textContent, b.textContent);
}

function enableSearch(section) {
  const input = section.querySelector("input");
  const rows = [...section.querySelector("tbody").rows];
  const getRowText = (row) => [...row.cells].map((cell) => cell.textContent).join(" ");
  const texts = rows.map((row) => getRowText(row).toLowerCase());
  input?.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => { row.hidden = !words.every((word) => texts[i].includes(word)); });
    const matchCount = rows.filter((row) => !row.hidden).length;
    const summary = input.value ? `${matchCount} of ${rows.length} shown` : "";
    section.querySelector(".match-count").textContent = summary;
  });
}

// Return a number, a category's index, a date's seconds since 1970, or NaN for a missing value.
function encodeField(field) {
  if (field.value === "") return NaN;
  return field.type.startsWith("date") ? field.valueAsNumber / 1000 : Number(field.value);
}

function evaluateTest(value, op, texts) {
  const operands = texts.map((text) => Number(text.replace("inf", "Infinity")));
  if (op === "missing" || Number.isNaN(value)) return op === "missing" && Number.isNaN(value);
  const [threshold] = operands;
  const results = {
    "<": value < threshold,
    "<=": value <= threshold,
    ">": value > threshold,
    ">=": value >= threshold,
    "!=": value !== threshold,
  };
  return results[op] ?? operands.includes(value);
}

function holdsFor(rule, values) {
  return rule.tests.every(([fieldIndex, op, operands, negated]) =>
    evaluateTest(values[fieldIndex], op, operands) !== negated);
}

// The formula of `Slope.build_formula`. A slope's attribute is that of the rule's last test.
function computePoints(rule, values) {
  if (!holdsFor(rule, values)) return 0;
  if (!rule.slope) return Number(rule.label);
  const { bounds: [low, high], points: [lowPoints, highPoints], isDate } = rule.slope;
  const value = values[rule.tests.at(-1)[0]];
  const clamped = Math.min(Math.max(isDate ? Math.floor(value) : value, low), high);
  return lowPoints + Math.floor((clamped - low) * (highPoints - lowPoints) / (high - low) + 0.5);
}

// Show the first rule that holds. Return its index, in an array.
function showFirstMatch({ rules }, values) {
  const ruleIndex = rules.findIndex((rule) => holdsFor(rule, values));
  getElement("prediction").textContent = rules[ruleIndex].label;
  getElement("rule").textContent = rules[ruleIndex].name;
  getElement("rule").href = `#row${ruleIndex}`;
  getElement("reason").textContent = getElement(`row${ruleIndex}`).cells[1].textContent;
  return [ruleIndex];
}

// Show the score and its outcome. Return the indices of the rules that add points.
function showScore({ rules, outcome }, values) {
  const points = rules.map((rule) => computePoints(rule, values));
  const score = points.reduce((total, added) => total + added);
  const isPositive = score >= outcome.threshold;
  getElement("score").textContent = score;
  getElement("prediction").textContent = outcome.fraction
    ? score * outcome.fraction[0] / outcome.fraction[1]
    : outcome.labels[Number(isPositive)];
  if (outcome.doubling) {
    const percentage = (100 / (1 + 2 ** (-score / outcome.doubling))).toFixed(1);
    getElement("probability").textContent = ` (${percentage}% probability of ${outcome.labels[1]})`;
  }
  const weigh = (i) => (outcome.fraction ? Math.abs(points[i]) : points[i] * (isPositive ? 1 : -1));
  const indices = [...points.keys()].filter((i) => i > 0 && points[i] !== 0);
  const terms = indices.toSorted((i, j) => weigh(j) - weigh(i))
    .map((i) => `, ${rules[i].name} ${points[i] > 0 ? "+" : ""}${points[i]}`);
  getElement("reason").textContent = `Points: start ${points[0]}${terms.join("")}.`;
  return indices;
}

function showPrediction(form, model) {
  const fields = [...form.elements];
  const isInvalid = fields.some((field) => field.validity.badInput);
  getElement("answer").hidden = isInvalid;
  getElement("problem").hidden = !isInvalid;
  const indices = (model.outcome ? showScore : showFirstMatch)(model, fields.map(encodeField));
  document.querySelectorAll(".deciding").forEach((row) => row.classList.remove("deciding"));
  if (!isInvalid) indices.forEach((i) => getElement(`row${i}`).classList.add("deciding"));
}

for (const section of document.querySelectorAll("section")) {
  enableSorting(section);
  enableSearch(section);
}
if (getElement("case")) {
  const form = getElement("case");
  const model = JSON.parse(getElement("rules").textContent);
  form.addEventListener("input", () => showPrediction(form, model));
  form.addEventListener("submit", (event) => event.preventDefault());
  showPrediction(form, model);
}
