// Elements and words. Names come from the model, so they only ever become text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

/** Controls and changes of direction would hide or reorder what follows them. */
function visible(name) {
  return name.replace(/[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
                      (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 1000 && unit < units.length - 1; ++unit) value /= step;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const timeText = (ms) => scaled(1000 * ms, 1000, ["µs", "ms", "s"]);
const rateText = (amount, ms, unit) => scaled(1000 * amount / ms, 1000, ["", "k", "M", "G", "T", "P"].map((p) => p + unit));
const percentText = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const sizeText = (size) => (/^\w+$/.test(size) ? size : `(${size})`);
const shapeText = (shape) => (shape.length ? visible(shape.map(sizeText).join("×")) : "scalar");

/** A bar that fills `share` of its room, in the colour of its surroundings. */
function bar(share) {
  const filled = element("span", "");
  filled.style.width = `${100 * Math.min(share, 1)}%`;
  return element("span", "bar", filled);
}

function table(className, rows, headings = null) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", className, headings ? row("th", headings) : null, ...rows.map((cells) => row("td", cells)));
}
