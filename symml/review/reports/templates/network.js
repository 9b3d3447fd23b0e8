// The what-if form of a network: exact marginals by propagation in a junction tree (Jensen,
// Lauritzen and Olesen, 1990). A table is a flat array in which its last variable varies fastest.
const network = JSON.parse(getElement("network").textContent);
const countStates = (variable) => network.variables[variable].states.length;
const countEntries = (scope) => scope.reduce((total, variable) => total * countStates(variable), 1);

// Return, for each entry of a table over `scope`, the index of its entry in one over `subscope`.
function mapIndices(scope, subscope) {
  let indices = Int32Array.of(0);
  for (const variable of scope) {
    const position = subscope.indexOf(variable);
    const stride = position < 0 ? 0 : countEntries(subscope.slice(position + 1));
    const size = countStates(variable);
    const previous = indices;
    indices = new Int32Array(previous.length * size)
      .map((_, i) => previous[Math.floor(i / size)] + (i % size) * stride);
  }
  return indices;
}

// Return the sums of `table` by `indices`, scaled to add up to 1. They are NaN if it is all 0.
function marginalize(table, indices, size) {
  const sums = new Float64Array(size);
  for (let i = 0; i < table.length; i++) sums[indices[i]] += table[i];
  const total = sums.reduce((sum, value) => sum + value);
  return sums.map((value) => value / total);
}

// Multiply `table` by `factor`, and scale it to a maximum of 1 so that it cannot underflow.
function multiplyTable(table, indices, factor) {
  let maximum = 0;
  for (let i = 0; i < table.length; i++) maximum = Math.max(maximum, table[i] *= factor[indices[i]]);
  for (let i = 0; i < table.length; i++) table[i] /= maximum;
}

const getScope = (clique) => network.cliques[clique].scope;
const separators = network.cliques.slice(1).map(({ scope, parent }, i) => {
  const shared = scope.filter((variable) => getScope(parent).includes(variable));
  const [childIndices, parentIndices] = [scope, getScope(parent)].map((s) => mapIndices(s, shared));
  return { child: i + 1, parent, size: countEntries(shared), childIndices, parentIndices };
});
const stateIndices = network.variables.map(({ clique }, i) => mapIndices(getScope(clique), [i]));
const priorTables = network.cliques.map(({ scope }) => new Float64Array(countEntries(scope)).fill(1));
for (const { clique, scope, table } of network.variables) {
  multiplyTable(priorTables[clique], mapIndices(getScope(clique), scope), table);
}

// `evidence` has each variable's state index, or -1. Impossible evidence gives NaN.
function computeMarginals(evidence) {
  const tables = priorTables.map((table) => table.slice());
  network.variables.forEach(({ clique, states }, i) => {
    if (evidence[i] < 0) return;
    multiplyTable(tables[clique], stateIndices[i], states.map((_, k) => Number(k === evidence[i])));
  });
  const messages = [];
  for (const { child, parent, size, childIndices, parentIndices } of separators.toReversed()) {
    messages[child] = marginalize(tables[child], childIndices, size);
    multiplyTable(tables[parent], parentIndices, messages[child]);
  }
  for (const { child, parent, size, childIndices, parentIndices } of separators) {
    const ratios = marginalize(tables[parent], parentIndices, size)
      .map((value, i) => (messages[child][i] === 0 ? 0 : value / messages[child][i]));
    multiplyTable(tables[child], childIndices, ratios);
  }
  return network.variables.map(({ clique }, i) =>
    marginalize(tables[clique], stateIndices[i], countStates(i)));
}

function formatProbability(probability) {
  if (probability > 0 && probability < 0.0005) return "<0.1%";
  return probability < 1 && probability >= 0.9995 ? ">99.9%" : `${(100 * probability).toFixed(1)}%`;
}

function showMarginals() {
  const cards = [...document.querySelectorAll("#what-if .variable")];
  const evidence = cards.map((card) => Number(card.querySelector("select").value));
  const marginals = computeMarginals(evidence);
  const isImpossible = marginals.some((marginal) => marginal.some(Number.isNaN));
  getElement("impossible").hidden = !isImpossible;
  cards.forEach((card, i) => {
    card.classList.toggle("observed", evidence[i] >= 0);
    card.querySelectorAll("li").forEach((item, k) => {
      item.querySelector("output").value = isImpossible ? "" : formatProbability(marginals[i][k]);
      item.style.setProperty("--percentage", `${isImpossible ? 0 : 100 * marginals[i][k]}%`);
    });
  });
}

getElement("what-if").addEventListener("input", showMarginals);
getElement("what-if").addEventListener("reset", () => setTimeout(showMarginals));
showMarginals();
