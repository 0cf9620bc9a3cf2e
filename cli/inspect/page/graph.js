// The graph: one row an item, in running order, and a lane for each result from its producer to its last reader.
// That stays legible for the long, thin graphs that networks are.

const rowHeight = 44;
const kindColours = { "matmul": 0, "conv": 1, "attention": 2, "row kernel": 3, "kernel": 4, "input": 6, "output": 6 };

/** The inputs, the steps and the outputs, linked by `sources` and `readers`. */
function itemsOf(engine) {
  const isMeasured = engine.steps.some((step) => step.ms !== null);
  const port = (kind) => (tensor, at) =>
    ({ id: `${kind}-${at}`, kind, port: tensor, name: visible(tensor.name), shape: tensor.shape, ms: 0 });
  const inputs = engine.inputs.map(port("input"));
  const outputs = engine.outputs.map(port("output"));
  const steps = engine.steps.map((step) => ({
    id: `step-${step.step}`, kind: step.kind, step, name: visible(leadingNode(step)?.name ?? step.kind),
    shape: step.outputs[0]?.tuned_shape ?? [], ms: (isMeasured ? step.ms : step.tuned_ms) ?? 0,
  }));

  const inside = Array.from({ length: steps.length + 1 }, () => []);
  for (const item of steps) inside[item.step.parent ?? 0].push(item);
  const inOrder = (parent) => inside[parent].flatMap((item) => [item, ...inOrder(item.step.step)]);
  const items = [...inputs, ...inOrder(0), ...outputs];
  items.forEach((item, row) =>
    Object.assign(item, { row, sources: [], readers: [], colour: `var(--kind-${kindColours[item.kind] ?? 5})` }));

  const link = (from, to) => { from.readers.push(to); to.sources.push(from); };
  for (const input of inputs) input.port.steps.forEach((number) => link(input, steps[number - 1]));
  for (const item of steps) item.step.after.forEach((number) => link(steps[number - 1], item));
  for (const output of outputs) output.port.steps.forEach((number) => link(steps[number - 1], output));
  return { items, isMeasured };
}

/** The node that says most about a step. */
function leadingNode(step) {
  const isHeavy = (node) => /^(Conv|MatMul|Gemm|Attention)|Normalization|Softmax|Pool|Reduce/.test(node.op_type);
  return step.nodes.find(isHeavy) ?? step.nodes[0];
}

/** An item takes over the lane of a source that it is the last to read. Returns the number of lanes. */
function assignLanes(items) {
  const busyUntil = [];
  for (const item of items) {
    const freed = item.sources.map((source) => source.lane).filter((lane) => busyUntil[lane] === item.row);
    const free = busyUntil.findIndex((row) => row < item.row);
    item.lane = freed.length ? Math.min(...freed) : free >= 0 ? free : busyUntil.length;
    busyUntil[item.lane] = item.readers.reduce((last, reader) => Math.max(last, reader.row), item.row);
  }
  return busyUntil.length;
}

/** Draws into `svg`, leaves each item its `dot` and its `wires`, and returns the width. */
function drawGraph(svg, items) {
  const lanes = assignLanes(items);
  const spacing = Math.min(20, 220 / lanes);
  const x = (item) => 22 + item.lane * spacing;
  const y = (item) => (item.row + 0.5) * rowHeight;
  const draw = (tag, attributes, colour) => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.style.color = colour;
    return shape;
  };
  for (const item of items) item.wires = [];
  for (const to of items) {
    for (const from of to.sources) {
      const bend = y(to) - rowHeight / 2;
      const d = `M${x(from)} ${y(from)}V${y(to) - rowHeight}C${x(from)} ${bend} ${x(to)} ${bend} ${x(to)} ${y(to)}`;
      const wire = draw("path", { d }, from.colour);
      from.wires.push(wire);
      to.wires.push(wire);
    }
  }
  const slowest = items.reduce((most, item) => Math.max(most, item.ms), 0) || 1;
  for (const item of items) {
    const r = item.port ? 5 : 4 + 4 * Math.sqrt(item.ms / slowest);
    item.dot = draw("circle", { cx: x(item), cy: y(item), r, class: item.port ? "port" : "" }, item.colour);
  }
  const width = 44 + (lanes - 1) * spacing;
  svg.setAttribute("width", width);
  svg.setAttribute("height", items.length * rowHeight);
  return width;
}
