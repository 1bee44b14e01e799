// One metric's chart: its axes, its curves, and the values under the pointer.

const WIDTH = 480, HEIGHT = 260;
const AREA = { left: 58, right: WIDTH - 18, top: 12, bottom: HEIGHT - 22 };

// Axes.

function scaleOf(values, from, to, isLog) {
  const height = isLog ? Math.log10 : (value) => value;
  const heights = values.map(height).filter(Number.isFinite);
  let low = heights.reduce((a, b) => Math.min(a, b), heights[0] ?? 0);
  let high = heights.reduce((a, b) => Math.max(a, b), low);
  if (low === high) {
    const margin = Math.abs(low) / 10 || 1;
    [low, high] = [low - margin, high + margin];
  }
  // In halves, since a difference may overflow.
  const place = (value) => from + ((height(value) / 2 - low / 2) / (high / 2 - low / 2)) * (to - from);
  return { place, ticks: isLog ? logTicks(low, high) : roundTicks(low, high) };
}

function roundTicks(low, high) {
  const least = high / 6 - low / 6;
  const power = 10 ** Math.floor(Math.log10(least));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((gap) => gap >= least);
  const first = Math.ceil(low / gap);
  return Array.from({ length: 7 }, (_, count) => (first + count) * gap).filter((tick) => tick <= high);
}

function logTicks(low, high) {
  if (high - low < 1) return roundTicks(10 ** low, 10 ** high);
  if (high - low >= 3) return roundTicks(low, high).filter(Number.isInteger).map((power) => 10 ** power);
  const ticks = [0, 1, 2, 3].flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** (Math.floor(low) + power)));
  return ticks.filter((tick) => low <= Math.log10(tick) && Math.log10(tick) <= high);
}

function axes(x, y) {
  const across = y.ticks.flatMap((tick) => [
    svg("line", { class: "grid", x1: AREA.left, x2: AREA.right, y1: y.place(tick), y2: y.place(tick) }),
    svg("text", { x: AREA.left - 6, y: y.place(tick) + 4, "text-anchor": "end" }, shown(tick)),
  ]);
  const stepLabel = (step) => svg("text", { x: x.place(step), y: HEIGHT - 5, "text-anchor": "middle" }, shown(step));
  return [...across, ...x.ticks.filter(Number.isInteger).map(stepLabel)];
}

// A chart.

// Along the band's top, and back along its bottom.
function outlineOf(band) {
  return [...band.map(({ step, greatest }) => [step, greatest]), ...band.map(({ step, least }) => [step, least]).reverse()];
}

function drawn(curve, x, y) {
  const placed = (samples) =>
    samples.map(([step, value]) => [x.place(step), y.place(value)]).filter((place) => Number.isFinite(place[1]));
  const line = (samples, kind) => {
    const places = placed(samples).map((place) => place.map((pixel) => pixel.toFixed(1)));
    return svg("path", { class: kind, d: places.length ? `M${places.join("L")}` : "" });
  };
  const lines = curve.smooth ? [line(curve.raw, "raw faint"), line(curve.smooth, "smooth")] : [line(curve.raw, "raw")];
  const dots = curve.raw.length <= 30 ? placed(curve.raw).map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 })) : [];
  const cross = ([step]) => svg("text", { class: "not-finite", x: x.place(step), y: AREA.top, "text-anchor": "middle" }, "×");
  const band = curve.band ? [line(outlineOf(curve.band), "band")] : [];
  const attributes = { class: "curve", style: curve.line.colour, "data-label": curve.line.label };
  return svg("g", attributes, ...band, ...lines, ...dots, ...curve.notFinite.map(cross));
}

function draw(chart, curves, isLog) {
  const steps = curves.flatMap((curve) => [...curve.raw, ...curve.notFinite].map(([step]) => step));
  const x = scaleOf(steps, AREA.left, AREA.right, false);
  const samples = curves.flatMap((curve) => (curve.band ? [...curve.raw, ...outlineOf(curve.band)] : curve.raw));
  const y = scaleOf(samples.map(([, value]) => value), AREA.bottom, AREA.top, isLog);
  const pointer = svg("g", {});
  chart.picture.replaceChildren(...axes(x, y), ...curves.map((curve) => drawn(curve, x, y)), pointer);
  chart.picture.onpointermove = (event) => point(event, { curves, x, y, pointer, picture: chart.picture });
  chart.picture.onpointerleave = () => {
    pointer.replaceChildren();
    byId("tip").hidden = true;
  };
}

// The point in the pointer's column. Where a column has several, height decides, so a spike can be read.
function nearest(curve, at, x, y) {
  let best = { distance: Infinity };
  const consider = (sample, smooth, spread) => {
    const top = typeof sample[1] === "string" ? AREA.top : y.place(sample[1]);
    const aside = Math.max(Math.abs(x.place(sample[0]) - at.x) - 2, 0);
    const distance = aside + (Number.isFinite(top) ? Math.abs(top - at.y) : HEIGHT) / HEIGHT;
    if (distance < best.distance) best = { distance, sample, smooth, spread, top };
  };
  curve.stretches.forEach((stretch, place) => stretch.samples.forEach((sample) => consider(sample, curve.smooth?.[place][1], curve.band?.[place])));
  curve.notFinite.forEach((sample) => consider(sample));
  return { line: curve.line, ...best };
}

function point(event, { curves, x, y, pointer, picture }) {
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
  const found = curves.map((curve) => nearest(curve, at, x, y));
  const dot = ({ line, sample, top }) => svg("circle", { style: line.colour, cx: x.place(sample[0]), cy: top, r: 3.5 });
  const rule = svg("line", { class: "pointer", x1: at.x, x2: at.x, y1: AREA.top, y2: AREA.bottom });
  pointer.replaceChildren(rule, ...found.filter(({ top }) => Number.isFinite(top)).map(dot));

  const remark = ({ smooth, spread }) => {
    if (spread) return `${shown(spread.least)} to ${shown(spread.greatest)} in ${spread.runs} run(s)`;
    return smooth === undefined ? "" : `smoothed ${shown(smooth)}`;
  };
  const row = (near) => rowOf("td", [nameOf(near.line), atStep(near.sample), remark(near)]);
  // In the order of the curves, from the top.
  found.sort((first, second) => first.top - second.top);
  const tip = byId("tip");
  tip.replaceChildren(html("table", {}, ...found.map(row)));
  tip.hidden = found.length === 0;
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 4);
  const top = Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4);
  Object.assign(tip.style, { left: `${Math.max(left, 0)}px`, top: `${top}px` });
}

function chartOf(metric) {
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": metric.key });
  const figure = html("figure", {}, html("figcaption", {}, metric.key), picture);
  return { metric, picture, figure, isStale: true, isInView: false };
}
