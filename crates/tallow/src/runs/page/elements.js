// Elements, colours and numbers. A string among an element's children stays text.

const byId = (id) => document.getElementById(id);

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const PALETTE_COLOURS = 8;

// Beyond the palette, hues are spread around the circle, and neighbours differ in lightness too.
function colourOf(index, count) {
  if (count <= PALETTE_COLOURS) return `color: var(--run${index})`;
  return `color: oklch(var(--lightness${index % 3}) 0.16 ${255 + (360 * index) / count})`;
}

const nameOf = (line) => html("span", { className: "run", style: line.colour }, line.label);
const rowOf = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, ...[cell].flat())));

function shown(value) {
  if (typeof value === "string") return value;
  const rounded = Number(value.toPrecision(6));
  const size = Math.abs(rounded);
  return size >= 1e7 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

const atStep = (sample) => (sample ? [shown(sample[1]), html("small", {}, ` @ ${sample[0]}`)] : "-");
