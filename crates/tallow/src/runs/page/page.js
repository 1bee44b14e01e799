// The page: which runs are shown, how they are grouped, and what each control redraws.

const { runs, comparison } = JSON.parse(byId("data").textContent);
const everyRun = runs.map((_, run) => run);
const hiddenRuns = new Set();

// Each key with what each run has of it.
function byKey(field) {
  const found = new Map();
  runs.forEach((run, index) => {
    for (const [key, value] of run[field]) {
      if (!found.has(key)) found.set(key, Array(runs.length).fill(null));
      found.get(key)[index] = value;
    }
  });
  return found;
}

const seriesByKey = byKey("series");
const metrics = comparison.metrics.map((key) => {
  const series = seriesByKey.get(key);
  // A final score has one point in a run, and so no curve.
  return { key, series, hasCurve: series.some((own) => own?.points > 1) };
});
const passesFilter = (key) => key.toLowerCase().includes(byId("filter").value.toLowerCase());

// Lines. A line is what has one colour: a run, or the runs that share a param's value.

const groupedParam = () => comparison.params[Number(byId("group-by").value)];

function currentLines() {
  const param = groupedParam();
  if (!param) return everyRun.map((run) => ({ label: runs[run].label, colour: colourOf(run, runs.length), runs: [run] }));
  const values = [...new Set(param.values)].sort((first, second) => compareValues(sortValueOf(first), sortValueOf(second), 1));
  return values.map((value, index) => ({
    label: `${param.key}=${value ?? "-"}`,
    colour: colourOf(index, values.length),
    runs: everyRun.filter((run) => param.values[run] === value),
  }));
}

let lines = [];

function shownLines() {
  const thinned = lines.map((line) => ({ ...line, runs: line.runs.filter((run) => !hiddenRuns.has(run)) }));
  return thinned.filter((line) => line.runs.length > 0);
}

const runName = (run) => nameOf({ label: runs[run].label, colour: lines.find((line) => line.runs.includes(run)).colour });

// Tables.

function scoreOf(series) {
  const scores = { last: series?.last, min: series?.extremes?.[0], max: series?.extremes?.[1] };
  return scores[byId("score").value];
}

// Final scores come first, since they have no chart. Telemetry's curves are no scores.
function scoredMetrics() {
  const finals = metrics.filter((metric) => !metric.hasCurve);
  const others = metrics.filter((metric) => metric.hasCurve && !metric.key.startsWith("system/"));
  return [...finals, ...others].filter((metric) => passesFilter(metric.key));
}

function runChoice(run) {
  const onchange = ({ target }) => {
    if (target.checked) hiddenRuns.delete(run);
    else hiddenRuns.add(run);
    showRuns();
  };
  return html("label", {}, html("input", { type: "checkbox", checked: !hiddenRuns.has(run), onchange }), " ", runName(run));
}

function fillRunTable() {
  const paramColumn = ({ key, values }) => ({ kind: "param", name: key, cell: (run) => values[run] ?? "-", value: (run) => sortValueOf(values[run]) });
  const scoreColumn = ({ key, series, hasCurve }) => ({
    kind: "score",
    name: key,
    cell: (run) => {
      const score = scoreOf(series[run]);
      return score && !hasCurve ? shown(score[1]) : atStep(score);
    },
    value: (run) => Number(scoreOf(series[run])?.[1]),
  });
  const factColumn = (name) => {
    const fact = (run) => new Map(runs[run].facts).get(name);
    return { kind: "fact", name, cell: fact, value: fact };
  };
  const columns = [
    { kind: "name", name: "run", cell: runChoice, value: (run) => runs[run].label },
    factColumn("status"),
    ...comparison.params.map(paramColumn),
    ...scoredMetrics().map(scoreColumn),
    ...["experiment", "started", "id"].map(factColumn),
  ];
  fillTable(byId("runs"), columns, everyRun);
}

function fillGroupTable() {
  byId("grouped").hidden = !groupedParam();
  if (!groupedParam()) return;
  const scoreColumn = ({ key, series }) => {
    // A NaN stays in the mean, so that a seed which diverged is not hidden.
    const scores = (line) => line.runs.map((run) => scoreOf(series[run])).filter(Boolean).map(([, value]) => Number(value));
    const cell = (line) => {
      if (scores(line).length === 0) return "-";
      const { mean, least, greatest } = spreadOf(scores(line));
      return [shown(mean), html("small", {}, ` ${shown(least)} to ${shown(greatest)}`)];
    };
    return { kind: "score", name: key, cell, value: (line) => (scores(line).length ? spreadOf(scores(line)).mean : undefined) };
  };
  const columns = [
    { kind: "name", name: "group", cell: nameOf, value: (line) => sortValueOf(groupedParam().values[line.runs[0]]) },
    { kind: "fact", name: "runs", cell: (line) => String(line.runs.length), value: (line) => line.runs.length },
    ...scoredMetrics().map(scoreColumn),
  ];
  fillTable(byId("groups"), columns, shownLines());
}

// Charts and images. Only charts in view are drawn, so that hundreds of metrics stay quick.

const charts = new Map(metrics.filter((metric) => metric.hasCurve).map(chartOf).map((chart) => [chart.figure, chart]));
const galleries = [...byKey("images")].map(([key, byRun]) => galleryOf(key, byRun));

function drawChart(chart) {
  const weight = byId("smoothing").valueAsNumber;
  const curves = [];
  for (const line of shownLines()) {
    const members = line.runs.map((run) => chart.metric.series[run]).filter(Boolean);
    if (members.length === 0) continue;
    curves.push(groupedParam() ? meanCurveOf(members, line, weight) : curveOf(members[0], line, weight));
  }
  draw(chart, curves, byId("log").checked);
  chart.isStale = false;
}

function redraw() {
  byId("weight").value = byId("smoothing").value;
  for (const chart of charts.values()) {
    chart.isStale = true;
    if (chart.isInView) drawChart(chart);
  }
}

function watchView(changes) {
  for (const { target, isIntersecting } of changes) {
    const chart = charts.get(target);
    chart.isInView = isIntersecting;
    if (isIntersecting && chart.isStale) drawChart(chart);
  }
}

// Among many lines, colour alone does not find one. Under the pointer, a name dims the others.
function legendEntry(line) {
  const dim = (isOn) => {
    for (const curve of document.querySelectorAll(".curve")) curve.classList.toggle("dimmed", isOn && curve.dataset.label !== line.label);
  };
  return Object.assign(nameOf(line), { onpointerenter: () => dim(true), onpointerleave: () => dim(false) });
}

function showRuns() {
  byId("legend").replaceChildren(...shownLines().map(legendEntry));
  fillGroupTable();
  const shownRuns = shownLines().flatMap((line) => line.runs);
  for (const gallery of galleries) gallery.draw(shownRuns.map((run) => ({ run, name: runName(run) })));
  redraw();
}

function regroup() {
  lines = currentLines();
  fillRunTable();
  showRuns();
}

function fillTables() {
  fillRunTable();
  fillGroupTable();
}

byId("group-by").append(...comparison.params.map(({ key }, value) => html("option", { value }, key)));
byId("group-by").value = comparison.params.findIndex(({ key }) => key === comparison.groupBy);
byId("group-by").onchange = regroup;
byId("score").onchange = fillTables;
byId("log").checked = comparison.log;
byId("log").onchange = redraw;
byId("smoothing").oninput = redraw;
byId("filter").oninput = () => {
  for (const { figure, metric } of charts.values()) figure.hidden = !passesFilter(metric.key);
  for (const { figure, key } of galleries) figure.hidden = !passesFilter(key);
  // The tables keep their height, so the field stays where it is.
  fillTables();
};
const view = new IntersectionObserver(watchView, { rootMargin: "400px" });
for (const figure of charts.keys()) view.observe(document.querySelector("main").appendChild(figure));
byId("images").append(...galleries.map((gallery) => gallery.figure));
regroup();
