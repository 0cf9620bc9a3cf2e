// Puts the page together, and answers keys, clicks and the address's #fragment.

const byId = (id) => document.getElementById(id);
const { title, engine } = JSON.parse(byId("data").textContent);
const { items, isMeasured } = itemsOf(engine);
const sumMs = (some) => some.reduce((sum, item) => sum + item.ms, 0);
const totalMs = sumMs(items);
const slowestFirst = [...items].sort((a, b) => b.ms - a.ms);
let listed = items;
let chosen = null;

function showHeader() {
  const { memory } = engine;
  document.title = `${visible(title)} · Ingot`;
  byId("title").append(visible(title));
  byId("target").append(visible([engine.precision, engine.device_name, engine.libraries].filter(Boolean).join(" · ")));
  byId("figures").append(...figures([
    totalMs && [isMeasured ? "steps, each timed alone" : "tuned steps only", timeText(totalMs)],
    [`from ${engine.model_nodes.toLocaleString("en")} ONNX nodes`, `${engine.steps.length} steps`],
    ["weights", bytesText(memory.weight_bytes)], ["arena", bytesText(memory.arena_bytes)],
    memory.workspace_bytes && ["workspace", bytesText(memory.workspace_bytes)], ["file", bytesText(memory.file_bytes)]]));
}

function showTimeline() {
  byId("time").hidden = !totalMs;
  for (const item of items.filter((each) => each.step)) {
    item.column = coloured(element("a", "", element("span", "")), item);
    item.column.firstChild.style.height = `${100 * item.ms / slowestFirst[0].ms}%`;
    Object.assign(item.column, { href: `#${item.id}`, tabIndex: -1, title: `${item.step.step} · ${item.name}\n${timeText(item.ms)}` });
    byId("timeline").append(item.column);
  }
  for (const kind of new Set(slowestFirst.filter((item) => item.ms).map((item) => item.kind))) {
    const ofKind = items.filter((item) => item.kind === kind);
    const key = coloured(element("button", "link", `${kind} `, element("b", "", percentText(sumMs(ofKind) / totalMs))), ofKind[0]);
    const query = `kind:${kind.replaceAll(" ", "_")}`;
    key.onclick = () => { byId("search").value = byId("search").value === query ? "" : query; search(); };
    byId("legend").append(key);
  }
}

function makeRow(item) {
  const { step } = item;
  const operators = step ? [...new Set(step.nodes.map((node) => visible(node.op_type)))].join(" + ") : item.port.type;
  item.element = coloured(element("div", "row",
    element("span", "number quiet", step ? `${step.step}` : ""),
    element("span", "what", element("span", "name", element("bdi", "", item.name)),
            element("span", "quiet", element("b", "", item.kind), ` ${operators}`)),
    element("span", "how", element("span", "", shapeText(item.shape)),
            element("span", "quiet", step ? visible(`${step.precision} · ${step.tactic}`) : "")),
    item.ms ? bar(item.ms / slowestFirst[0].ms) : element("span", ""),
    element("span", "number", item.ms ? timeText(item.ms) : "")), item);
  item.element.setAttribute("role", "option");
  item.element.onclick = () => go(item === chosen ? null : item);
  const words = step ? [step.summary, step.precision, step.layout, step.tactic, ...step.notes,
                        ...step.nodes.flatMap((node) => [node.name, node.op_type])] : [item.port.name, item.port.type];
  item.words = [`kind:${item.kind.replaceAll(" ", "_")}`, item.shape.join("x"), ...words].join("\n").toLowerCase();
}

function list(order) {
  listed = order;
  byId("rows").replaceChildren();
  for (const item of order) byId("rows").append(item.element);
  byId("steps").classList.toggle("sorted", order !== items);
  byId("by-order").ariaPressed = order === items;
  byId("by-time").ariaPressed = order !== items;
  (chosen ?? order[0]).element.scrollIntoView({ block: "center" });
}

/** Every word must occur. What does not match fades, so that the graph keeps its shape. */
function search() {
  const words = byId("search").value.toLowerCase().replaceAll("×", "x").split(/\s+/).filter(Boolean);
  for (const item of items) {
    item.matches = words.every((word) => item.words.includes(word));
    for (const part of [item.element, item.dot, item.column]) part?.classList.toggle("faded", !item.matches);
  }
  const found = listed.filter((item) => item.matches);
  const share = totalMs && found.length ? ` · ${timeText(sumMs(found))} · ${percentText(sumMs(found) / totalMs)}` : "";
  byId("matches").textContent = words.length ? `${found.length} of ${items.length}${share}` : "";
  if (words.length) found[0]?.element.scrollIntoView({ block: "center" });
}

function mark(item, isChosen) {
  item.element.ariaSelected = isChosen;
  for (const part of [item.element, item.dot, item.column, ...item.wires]) part?.classList.toggle("chosen", isChosen);
}

function choose(item) {
  if (chosen) mark(chosen, false);
  chosen = item;
  if (item) mark(item, true);
  item?.element.scrollIntoView({ block: "nearest" });
  const details = !item ? engineDetails(engine, items) : item.step ? stepDetails(engine, item, totalMs) : portDetails(item);
  byId("details").replaceChildren(...details.filter(Boolean));
  byId("details").scrollTop = 0;
}

/** Unlike a link, this leaves the browser's history alone. */
function go(item) {
  choose(item);
  location.replace(`#${item?.id ?? ""}`);
}

function followAddress() {
  choose(items.find((item) => `#${item.id}` === location.hash) ?? null);
}

/** To the next item that matches the search, round and round. */
function move(direction) {
  const found = listed.filter((item) => item.matches || item === chosen);
  const at = chosen ? found.indexOf(chosen) : Math.min(-direction, 0);
  if (found.length) go(found.at((at + direction) % found.length));
}

function answerKey(event) {
  const box = byId("search");
  const isTyping = event.target === box;
  if (event.key === "ArrowDown" || event.key === "ArrowUp") move(event.key === "ArrowDown" ? 1 : -1);
  else if (event.key === "Enter" && isTyping) move(event.shiftKey ? -1 : 1);
  else if (event.key === "/" && !isTyping) box.focus();
  else if (event.key === "Escape" && box.value) { box.value = ""; search(); }
  else if (event.key === "Escape") go(null);
  else return;
  event.preventDefault();
}

showHeader();
showTimeline();
items.forEach(makeRow);
byId("steps").style.setProperty("--graph-width", `${drawGraph(byId("wires"), items)}px`);
list(items);
search();
followAddress();
byId("search").oninput = search;
byId("by-order").onclick = () => list(items);
byId("by-time").onclick = () => list(slowestFirst);
addEventListener("hashchange", followAddress);
addEventListener("keydown", answerKey);
