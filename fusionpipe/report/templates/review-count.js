// The count itself: cells, edits, the differential and corrections.csv. Nothing here draws.
const run = JSON.parse(document.getElementById("run").textContent);
const cells = [...document.querySelectorAll("script.field")].flatMap(node => {
  const field = { ...JSON.parse(node.textContent), picture: node.nextElementSibling };
  return field.cells.map(cell => Object.assign(cell, { field, key: [field.path, field.fingerprint, cell.box].join("|") }));
}).sort((a, b) => b.doubt - a.doubt || a.chance - b.chance);

// An edit holds its label, the correction that it replaced, and whether it has been saved to a file.
const STORE = `fusionpipe-review:${location.pathname}`;
let edits = {}, stored = true;

function loadEdits() {
  try { edits = JSON.parse(localStorage.getItem(STORE)) ?? {}; } catch { stored = false; }
}

function storeEdits() {
  try { localStorage.setItem(STORE, JSON.stringify(edits)); stored = true; } catch { stored = false; }
}

// A saved edit gives way once a later run has brought a correction of its own.
function correctionOf(cell) {
  const edit = edits[cell.key];
  return edit && !(edit.saved && cell.correction && edit.over !== cell.correction) ? edit.label : cell.correction;
}

const labelOf = cell => correctionOf(cell) || (cell.unfit ? "" : cell.predicted);
const notWhite = new RegExp(run.notWhite, "i");
const isWhite = name => !notWhite.test(name);
const unsaved = () => cells.filter(cell => edits[cell.key]?.saved === false).length;
const unapplied = () => cells.filter(cell => correctionOf(cell) !== cell.correction).length;

// Classes stay in the order in which they first came, so that a new one never takes another's key.
const met = new Set(run.classes);
function classes() {
  const used = new Set([...run.classes, ...cells.map(labelOf)]);
  for (const name of used) met.add(name);
  return [...met].filter(name => used.has(name) && name && name !== run.notACell);
}

// Clopper and Pearson's interval, by bisection on the binomial's tail.
function interval(count, total) {
  function chanceAt(most, tail) {
    let low = 0, high = 1;
    for (let step = 0; step < 24; step++) {
      const p = (low + high) / 2;
      let log = total * Math.log1p(-p), sum = 0;
      for (let k = 0; k <= most; k++) {
        sum += Math.exp(log);
        log += Math.log((total - k) / (k + 1) * p / (1 - p));
      }
      if (sum > tail) low = p; else high = p;
    }
    return (low + high) / 2;
  }
  return [count ? chanceAt(count - 1, 0.975) : 0, count < total ? chanceAt(count, 0.025) : 1];
}

function differential(sample) {
  const counts = new Map(classes().map(name => [name, 0]));
  for (const cell of cells) {
    const label = labelOf(cell);
    if (cell.field.sample === sample && counts.has(label)) counts.set(label, counts.get(label) + 1);
  }
  const total = [...counts].reduce((sum, [name, count]) => sum + (isWhite(name) ? count : 0), 0);
  const rows = [...counts].map(([name, count]) => {
    const bounds = isWhite(name) ? interval(count, total) : interval(count, count + total).map(p => p / (1 - p));
    return { name, count, share: count / total, bounds };
  });
  return { total, rows };
}

function correctionsCsv() {
  const quote = value => `"${String(value).replace(/^[-=+@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const rows = cells.filter(cell => correctionOf(cell) || edits[cell.key]).map(cell => {
    const { path, sample, fingerprint } = cell.field;
    return [path, sample, cell.number, ...cell.box, correctionOf(cell) || run.withdrawn, fingerprint].map(quote);
  });
  return [run.header, ...rows].join("\r\n") + "\r\n";
}
