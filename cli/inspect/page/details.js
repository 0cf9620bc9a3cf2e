// The pane on the right: the whole engine, or one item.

function section(title, ...content) {
  return element("section", "", element("h3", "", title), ...content);
}

function coloured(made, item) {
  made.style.setProperty("--colour", item.colour);
  return made;
}

function linkTo(item) {
  const link = element("a", "link", item.step ? `${item.step.step} · ${item.name}` : item.name);
  link.href = `#${item.id}`;
  return coloured(link, item);
}

function figures(pairs) {
  return pairs.filter(Boolean).map(([label, value]) =>
    element("div", "", element("dt", "", label), element("dd", "", value)));
}

/** The steps' time, added up by whatever `keyOf` gives. */
function breakdown(heading, steps, keyOf) {
  const groups = new Map();
  for (const item of steps) {
    const group = groups.get(keyOf(item)) ?? { key: keyOf(item), count: 0, ms: 0, colour: item.colour };
    groups.set(group.key, { ...group, count: group.count + 1, ms: group.ms + item.ms });
  }
  const sorted = [...groups.values()].sort((a, b) => b.ms - a.ms || b.count - a.count);
  return table("tally", sorted.map((group) =>
    [group.key, `${group.count}`, group.ms ? timeText(group.ms) : "", coloured(bar(group.ms / (sorted[0].ms || 1)), group)]),
    [heading, "steps", "time", ""]);
}

function engineDetails(engine, items) {
  const steps = items.filter((item) => item.step);
  const slowest = steps.filter((item) => item.ms).sort((a, b) => b.ms - a.ms).slice(0, 5);
  const ports = items.filter((item) => item.port);
  return [
    element("h2", "", "Overview"),
    element("p", "quiet", "Choose a step to see its nodes, tactics and source. ↑ and ↓ move, and Esc comes back here."),
    section("Inputs and outputs", table("", ports.map((item) =>
      [linkTo(item), item.kind, item.port.type, shapeText(item.shape)]))),
    slowest.length ? section("Slowest steps", table("ranking", slowest.map((item) => [linkTo(item), timeText(item.ms)]))) : null,
    section("Where the time goes",
            breakdown("kind", steps, (item) => item.kind),
            breakdown("precision", steps, (item) => item.step.precision),
            breakdown("tactic", steps, (item) => visible(item.step.tactic) || "the runtime")),
  ];
}

function neighbours(item) {
  const list = (others) => element("div", "links", ...others.map(linkTo));
  const rows = [["from", item.sources], ["to", item.readers]].filter(([, others]) => others.length);
  return rows.length ? section("Connections", table("terse", rows.map(([word, others]) => [word, list(others)]))) : null;
}

function tactics(step) {
  const shownAtFirst = 8;
  const all = [{ tactic: step.tactic, reason: "won", ms: step.tuned_ms, why: "" }, ...step.losers];
  const longest = Math.min(Math.max(...all.map((entry) => entry.ms ?? 0)), 4 * (step.tuned_ms ?? Infinity));
  const row = (entry) => element("li", entry.reason,
    element("span", "mono", visible(entry.tactic)), element("span", "verdict", entry.reason),
    entry.ms ? bar(entry.ms / longest) : element("span", ""), element("span", "number", entry.ms ? timeText(entry.ms) : ""),
    entry.why ? element("span", "why", visible(entry.why)) : null);
  const isShown = (entry, at) => at < shownAtFirst || entry.reason === "faulty";
  const rest = all.filter((entry, at) => !isShown(entry, at));
  return section("Tactics", element("ul", "tactics", ...all.filter(isShown).map(row)),
    rest.length ? element("details", "", element("summary", "", `${rest.length} more`),
                          element("ul", "tactics", ...rest.map(row))) : null);
}

function operands(step) {
  const row = (verb) => (operand) => [verb, operand.name ? visible(operand.name) : operand.role,
    `${operand.type} ${shapeText(operand.shape)}`, visible(operand.layout)];
  return section("Operands", table("terse", [...step.inputs.map(row("reads")), ...step.outputs.map(row("writes"))]));
}

function sourceListing({ language, text }) {
  const tokens = /(\/\/.*|#\w+)|\b(\d[\w.]*)|\b(extern|const|constexpr|void|for|if|else|return|using|struct|rows|columns|fold|__\w+)\b/g;
  const listing = element("pre", "");
  let done = 0;
  for (const match of text.matchAll(tokens)) {
    listing.append(text.slice(done, match.index), element("span", match[1] ? "quiet" : match[2] ? "literal" : "keyword", match[0]));
    done = match.index + match[0].length;
  }
  listing.append(text.slice(done));
  return section(`Generated source (${language})`, listing);
}

function stepDetails(engine, item, totalMs) {
  const { step, ms } = item;
  return [
    coloured(element("p", "eyebrow", `Step ${step.step} · ${step.kind}`), item),
    element("h2", "", item.name),
    element("p", "quiet mono", visible(step.summary)),
    element("dl", "", ...figures([
      ms && ["time", timeText(ms)], ms && ["share", percentText(ms / totalMs)],
      ms && step.operations && ["arithmetic", rateText(step.operations, ms, "FLOP/s")],
      ms && step.bytes && ["memory", rateText(step.bytes, ms, "B/s")],
      ["precision", step.precision], ["layout", step.layout]])),
    ...step.notes.map((note) => element("p", "note", visible(note))),
    step.nodes.length ? section("ONNX nodes", table("terse", step.nodes.map((node) =>
      [visible(node.op_type), element("span", "mono", visible(node.name))]))) : null,
    step.tactic ? coloured(tactics(step), item) : null,
    neighbours(item),
    operands(step),
    step.source !== null ? sourceListing(engine.sources[step.source]) : null,
  ];
}

function portDetails(item) {
  return [
    coloured(element("p", "eyebrow", item.kind), item),
    element("h2", "", item.name),
    element("dl", "", ...figures([
      ["type", item.port.type], ["shape", shapeText(item.shape)], ["tuned for", shapeText(item.port.tuned_shape)]])),
    neighbours(item),
  ];
}
