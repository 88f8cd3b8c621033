// The gallery, the field, and what the mouse and the keyboard do. Users' text is only ever set as text.
const $ = selector => document.querySelector(selector);
const gallery = $("#gallery"), sections = new Map(), done = [], undone = [];
let order = [], selected = new Set(), current = null, anchor = null, zoomed = null;

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const percent = value => (100 * value).toFixed(1);
const chosenSample = () => run.samples.length > 1 ? run.samples[$("#sample").selectedIndex - 1] : run.samples[0];
const shownSample = () => chosenSample() ?? current?.field.sample ?? run.samples[0];

function tile(cell) {
  cell.node ??= make("div", { role: "option", cell }, make("img", { src: cell.picture, alt: "", loading: "lazy", draggable: false }), "");
  const corrected = correctionOf(cell), flag = cell.unfit || cell.warning;
  const caption = corrected ? (corrected === cell.predicted ? "confirmed" : `was ${cell.predicted}`) : cell.unfit || `${Math.round(100 * cell.chance)}%${flag ? " · flagged" : ""}`;
  if (caption !== cell.caption) {
    cell.node.lastChild.data = cell.caption = caption;
    cell.node.className = `cell ${corrected ? "corrected" : flag ? "flagged" : ""}`;
  }
  return cell.node;
}

// Only the tiles that change place are touched, which keeps thousands of cells quick.
function drawGallery() {
  const sample = chosenSample(), groups = new Map([...classes(), "", run.notACell].map(name => [name, []]));
  for (const cell of cells) if (sample === undefined || cell.field.sample === sample) groups.get(labelOf(cell)).push(cell);
  for (const name of groups.keys()) {
    if (!sections.has(name)) sections.set(name, make("section", { role: "group" }, make("h2"), make("div", { className: "cells" })));
  }
  for (const [name, section] of sections) {
    const own = groups.get(name) ?? [], nodes = own.map(tile), wanted = new Set(nodes), list = section.lastChild;
    for (const node of [...list.children]) if (!wanted.has(node)) node.remove();
    arrange(list, nodes);
    section.hidden = !own.length;
    section.firstChild.replaceChildren(`${name || "not counted"} `, make("small", {}, `${own.length.toLocaleString()}, least sure first`));
  }
  arrange(gallery, [...groups.keys()].map(name => sections.get(name)));
  order = [...groups.values()].flat();
}

function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) if (node === next) next = next.nextSibling; else parent.insertBefore(node, next);
}

function drawDifferential() {
  const { total, rows } = differential(shownSample());
  $("#total").textContent = `${shownSample()}: ${total.toLocaleString()} white cells`;
  $("#few").textContent = total < run.enough ? `Fewer than ${run.enough} white cells, so the shares are rough.` : "";
  $("#differential tbody").replaceChildren(...rows.map(({ name, count, share, bounds }) => {
    const figures = total ? [percent(share) + (isWhite(name) ? "%" : " per 100"), bounds.map(percent).join(" to ")] : ["", ""];
    return make("tr", {}, ...[name, count, ...figures].map(text => make("td", {}, text)));
  }));
}

function drawDetail() {
  $("#detail").hidden = !current;
  if (!current) return;
  const { field, box: [left, top, right, bottom] } = current, [width, height] = field.size;
  $("#portrait").src = current.picture;
  $("#facts").replaceChildren(make("b", {}, labelOf(current) || "not counted"), "\n" + [
    `Model: ${current.predicted}, ${Math.round(100 * current.chance)}%`, current.unfit, current.warning,
    `Cell ${current.number} in ${field.path}`, selected.size > 1 && `${selected.size} cells are selected`,
  ].filter(Boolean).join("\n"));
  const side = Math.max(right - left, bottom - top), near = zoomed ?? width > 25 * side;
  const across = near ? Math.min(width, 10 * side) : width, down = near ? Math.min(height, 7.5 * side) : height;
  const start = (middle, span, whole) => Math.max(0, Math.min(middle - span / 2, whole - span));
  const view = [start((left + right) / 2, across, width), start((top + bottom) / 2, down, height), across, down];
  setAttributes($("#field"), { viewBox: view.join(" ") }).onclick = () => { zoomed = !near; drawDetail(); };
  setAttributes($("#field image"), { href: field.picture.textContent, width, height });
  $("#field g").replaceChildren(...field.boxes.map(([x, y, r, b]) => {
    const rect = document.createElementNS($("#field").namespaceURI, "rect");
    return setAttributes(rect, { x, y, width: r - x, height: b - y, class: x === left && y === top ? "current" : "" });
  }));
  const twins = current.twins.map(twin => make("img", { src: twin.picture, title: twin.path, alt: twin.path }));
  $("#twins").replaceChildren(...(twins.length ? [make("p", {}, "Photographed again, and counted once:"), ...twins] : []));
}

function setAttributes(node, values) {
  for (const [name, value] of Object.entries(values)) node.setAttribute(name, value);
  return node;
}

function drawControls() {
  const button = (name, key) => make("button", { onclick: () => relabel(() => name), value: name }, make("kbd", {}, key), ` ${name}`);
  $("#labels").replaceChildren(...classes().map((name, i) => button(name, i < 9 ? i + 1 : "")), button(run.notACell, 0));
  const count = cells.filter(correctionOf).length, waiting = unsaved(), behind = unapplied();
  const todo = waiting ? `, ${waiting} not yet saved` : behind ? `, ${behind} not yet applied: run count with corrections= the newest file` : "";
  $("#undo").disabled = !done.length;
  $("#redo").disabled = !undone.length;
  $("#status").textContent = !cells.length ? "No white cell was found." : `${count} corrected${todo}` + (stored ? "" : ". This browser does not keep edits, so save them before you leave.");
}

function draw() {
  drawGallery();
  drawControls();
}

function select(chosen, focus, scroll = true) {
  for (const cell of selected) cell.node.ariaSelected = "false";
  selected = new Set(chosen);
  for (const cell of selected) cell.node.ariaSelected = "true";
  current = focus ?? null;
  if (scroll) current?.node.scrollIntoView({ block: "nearest" });
  drawDetail();
  drawDifferential();
}

function pick(cell, { shiftKey, ctrlKey, metaKey } = {}) {
  if (shiftKey && order.includes(anchor)) {
    const ends = [order.indexOf(anchor), order.indexOf(cell)];
    return select(order.slice(Math.min(...ends), Math.max(...ends) + 1), cell);
  }
  anchor = cell;
  if (!ctrlKey && !metaKey) return select(cell ? [cell] : [], cell);
  const chosen = selected.has(cell) ? [...selected].filter(other => other !== cell) : [...selected, cell];
  select(chosen, chosen.at(-1));
}

// Apply [cell, edit] pairs, and return the pairs that take them back.
function apply(changes) {
  const before = changes.map(([cell]) => [cell, edits[cell.key]]);
  for (const [cell, edit] of changes) {
    const filed = edits[cell.key]?.saved || edits[cell.key]?.filed;  // a file may hold an edit that must now be withdrawn
    if (edit || filed) edits[cell.key] = { label: cell.correction, over: cell.correction, ...edit, saved: false, filed };
    else delete edits[cell.key];
  }
  storeEdits();
  return before;
}

function relabel(labelFor) {
  if (!selected.size) return;
  const rest = cell => !selected.has(cell), next = order.slice(order.indexOf(current)).find(rest) ?? order.findLast(rest);
  done.push(apply([...selected].map(cell => [cell, { label: labelFor(cell), over: cell.correction }])));
  undone.length = 0;
  draw();
  pick(next ?? current);
  gallery.focus();
}

function step(from, to) {
  if (!from.length) return;
  to.push(apply(from.pop()));
  draw();
  const changed = new Set(to.at(-1).map(([cell]) => cell)), shown = order.filter(cell => changed.has(cell));
  select(shown, anchor = shown[0]);
  gallery.focus();
}

function save() {
  const href = URL.createObjectURL(new Blob([correctionsCsv()], { type: "text/csv" }));
  make("a", { href, download: "corrections.csv" }).click();
  for (const cell of cells) if (edits[cell.key]) edits[cell.key].saved = true;
  storeEdits();
  drawControls();
  gallery.focus();
}

function move(event, places) {
  const to = current ? order.indexOf(current) + places : 0;
  if (order.length) pick(order[Math.max(0, Math.min(to, order.length - 1))], { shiftKey: event.shiftKey });
}

const columns = () => current ? getComputedStyle(current.node.parentNode).gridTemplateColumns.split(" ").length : 1;
const confirmLabels = () => relabel(cell => correctionOf(cell) || cell.predicted);
const reject = () => relabel(() => run.notACell);
const KEYS = {
  ArrowLeft: event => move(event, -1), ArrowRight: event => move(event, 1),
  ArrowUp: event => move(event, -columns()), ArrowDown: event => move(event, columns()),
  Enter: confirmLabels, 0: reject, Delete: reject, Backspace: reject, Escape: () => pick(null),
};
const COMMANDS = {
  z: event => event.shiftKey ? step(undone, done) : step(done, undone), y: () => step(undone, done), s: save,
  a: () => current && select(order.filter(cell => labelOf(cell) === labelOf(current)), current),
};

addEventListener("keydown", event => {
  if (event.altKey || event.target.matches("input, select") || (event.key === "Enter" && event.target.matches("button"))) return;
  const name = /^[1-9]$/.test(event.key) && classes()[event.key - 1];
  const action = event.ctrlKey || event.metaKey ? COMMANDS[event.key.toLowerCase()] : name ? () => relabel(() => name) : KEYS[event.key];
  if (action) { event.preventDefault(); action(event); }
});
addEventListener("storage", () => { loadEdits(); draw(); select([...selected], current, false); });  // another tab
addEventListener("beforeunload", event => { if (!stored && unsaved()) event.preventDefault(); });
gallery.onclick = event => { const node = event.target.closest(".cell"); if (node) pick(node.cell, event); };
$("#undo").onclick = () => step(done, undone);
$("#redo").onclick = () => step(undone, done);
$("#save").onclick = save;
$("#confirm").onclick = confirmLabels;
$("#sample").onchange = () => { draw(); pick(null); gallery.scrollTop = 0; gallery.focus(); };
$("#other").onsubmit = event => {
  event.preventDefault();
  const input = $("#other input"), typed = input.value.trim();
  const stem = name => name.toLowerCase().replace(/(\w{3}[^s])s$/, "$1");
  if (typed) relabel(() => [...classes(), run.notACell].find(name => stem(name) === stem(typed)) ?? typed);
  input.value = "";
};

$("#sample").append(...(run.samples.length > 1 ? ["every sample", ...run.samples] : run.samples).map(name => new Option(name)));
loadEdits();
draw();
pick(null);
gallery.focus();
