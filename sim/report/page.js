// Draws the charts that html_chart.cpp describes, and makes each table sortable and filterable.
"use strict";

const PALETTE = ["#2f6fde", "#ec8a1c", "#1c9a6c", "#a259d9", "#d5484f", "#12a5b8", "#b8960f", "#dd5fa5", "#64748b"];
const MAX_LABEL_LENGTH = window.innerWidth < 600 ? 18 : 40;
const getThemeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const THEMED_NAMES = ["compute", "dram", "l2", "latency", "launch", "math", "memory"];
const getColor = (name, index) => (THEMED_NAMES.includes(name) ? getThemeColor(name) : PALETTE[index % PALETTE.length]);

const findStep = (value, axis) => axis.steps.findLast((step) => Math.abs(value) >= step.size) ?? axis.steps[0];

function formatTick(value, axis) {
  if (axis.is_percent) return `${+(100 * value).toPrecision(3)}%`;
  const step = findStep(value, axis);
  if (step && value !== 0) return `${+(value / step.size).toPrecision(3)} ${step.suffix}`;
  return value.toLocaleString("en", { maximumSignificantDigits: 5 });
}

// Chart.js rounds ticks in powers of ten, which would give 9.54 MiB and 1.67 min. These are round as they are shown.
function setLinearTicks(scale, axis) {
  const unit = findStep(scale.max, axis)?.size;
  if (!unit || scale.min !== 0) return;
  const least = scale.max / unit / 7;
  const gap = unit * [1, 2, 5, 10].map((lead) => lead * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
  scale.ticks = Array.from({ length: Math.floor(scale.max / gap) + 1 }, (_, index) => ({ value: index * gap }));
}

function setLogarithmicTicks(scale, axis) {
  const decades = Math.log10(scale.max / scale.min);
  const leads = decades > 2.7 ? [1] : decades > 0.8 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 6, 8];
  scale.ticks = [];
  for (let power = Math.floor(Math.log10(scale.min)) - 1; power <= Math.log10(scale.max); power++) {
    for (const lead of leads) {
      const unit = findStep(1.1 * lead * 10 ** power, axis)?.size ?? 1;
      const value = lead * unit * 10 ** (power - Math.round(Math.log10(unit)));
      if (value >= scale.min && value <= scale.max) scale.ticks.push({ value });
    }
  }
}

function makeLinearAxis(axis, overrides = {}) {
  const ticks = { callback: (value) => formatTick(value, axis), maxRotation: 0, autoSkipPadding: 14 };
  const afterBuildTicks = (scale) => setLinearTicks(scale, axis);
  return { type: "linear", title: { display: true, text: axis.label }, ticks, afterBuildTicks, ...overrides };
}

function makeLogarithmicAxis(axis, values, margin) {
  const [min, max] = [Math.min(...values) / margin, Math.max(...values) * margin];
  return makeLinearAxis(axis, { type: "logarithmic", min, max, afterBuildTicks: (scale) => setLogarithmicTicks(scale, axis) });
}

function makeCategoryAxis(names, overrides) {
  const elide = (name) => (name.length > MAX_LABEL_LENGTH ? `${name.slice(0, 8)}…${name.slice(9 - MAX_LABEL_LENGTH)}` : name);
  const ticks = { callback: (index) => elide(names[index]), autoSkip: false };
  return { type: "category", labels: names.map((_, index) => `${index}`), grid: { display: false }, ticks, ...overrides };
}

function makeDatasets(points, getPosition, style) {
  const series = new Map();
  for (const point of points) {
    if (!series.has(point.series)) series.set(point.series, []);
    series.get(point.series).push({ ...point, ...getPosition(point) });
  }
  return [...series].map(([label, data], index) => {
    const color = getColor(label, index);
    return { label, data, backgroundColor: color, borderColor: color, ...style(color, data) };
  });
}

function getRowNames(spec) {
  const names = [];
  for (const point of spec.points) names[point.row] = `${point.x}`;
  return Array.from(names, (name) => name ?? "");
}

function makeReferenceLine(guide, { min, max }) {
  const ceiling = guide.ceiling ?? Infinity;
  const corners = [min, ceiling / guide.slope, max].filter((x) => x >= min && x <= max);
  const data = corners.map((x) => ({ x, y: Math.min(guide.slope * x, ceiling) }));
  const color = getThemeColor("muted");
  return { label: guide.label, data, showLine: true, pointRadius: 0, pointHitRadius: 0, borderWidth: 1.5,
    borderDash: [6, 4], borderColor: color, backgroundColor: color, clip: 0 };
}

const KINDS = {
  columns(spec) {
    const style = () => ({ grouped: spec.is_grouped, barPercentage: 1, categoryPercentage: 0.85 });
    const x = makeCategoryAxis(getRowNames(spec), { ticks: { display: false }, title: { display: true, text: spec.x.label } });
    return { type: "bar", sets: makeDatasets(spec.points, (point) => ({ x: `${point.row}` }), style),
      scales: { x, y: makeLinearAxis(spec.y) } };
  },
  bars(spec) {
    const style = () => ({ grouped: spec.is_grouped, indexAxis: "y", borderRadius: 3, maxBarThickness: 28 });
    return { type: "bar", indexAxis: "y",
      sets: makeDatasets(spec.points, (point) => ({ x: point.y, y: `${point.row}` }), style),
      scales: { x: makeLinearAxis(spec.y), y: makeCategoryAxis(getRowNames(spec)) } };
  },
  scatter(spec) {
    const roofs = spec.guides.filter((guide) => guide.ceiling);
    const x = makeLogarithmicAxis(spec.x,
      [...spec.points.map((point) => point.x), ...roofs.map((roof) => roof.ceiling / roof.slope)], 1.5);
    const y = makeLogarithmicAxis(spec.y, [...spec.points.map((point) => point.y), ...roofs.map((roof) => roof.ceiling)], 1.5);
    // The series with the fewest points is drawn on top.
    const style = (color, data) =>
      ({ backgroundColor: `${color}99`, pointRadius: spec.points.length > 600 ? 2 : 3.5, order: data.length });
    const guides = spec.guides.map((guide) => makeReferenceLine(guide, x));
    return { type: "scatter", sets: [...makeDatasets(spec.points, () => ({}), style), ...guides], scales: { x, y } };
  },
  lines(spec) {
    const style = () => ({ showLine: true, borderWidth: 2, pointRadius: spec.points.length > 200 ? 0 : 2.5, pointHitRadius: 6 });
    const x = makeLogarithmicAxis(spec.x, spec.points.map((point) => point.x), 1.1);
    // Times and sizes grow in proportion to x, which only two logarithmic axes show as a straight line.
    const y = spec.y.steps.length > 0
      ? makeLogarithmicAxis(spec.y, spec.points.map((point) => point.y), 1.3) : makeLinearAxis(spec.y, { beginAtZero: true });
    return { type: "scatter", sets: makeDatasets(spec.points, () => ({}), style), scales: { x, y } };
  },
  area(spec) {
    const style = (color) => ({ showLine: true, stepped: "before", fill: "origin", backgroundColor: `${color}33`,
      borderWidth: 1.5, pointRadius: 0, pointHitRadius: 6 });
    return { type: "scatter", sets: makeDatasets(spec.points, () => ({}), style),
      scales: { x: makeLinearAxis(spec.x, { bounds: "data", min: 0 }), y: makeLinearAxis(spec.y, { beginAtZero: true }) } };
  },
};

function drawChart(plot) {
  const spec = JSON.parse(plot.querySelector("script").textContent);
  const { type, sets, ...options } = KINDS[spec.kind](spec);
  const legend = { display: sets.length > 1 || THEMED_NAMES.includes(sets[0].label), position: "bottom",
    labels: { boxWidth: 10, boxHeight: 10 } };
  const tooltip = { filter: (item) => item.raw.tip,
    callbacks: { title: (items) => items[0]?.raw.name ?? "", label: (item) => item.raw.tip } };
  if (spec.kind === "bars") plot.style.minHeight = `${110 + 28 * getRowNames(spec).length}px`;
  new Chart(plot.querySelector("canvas"), { type, data: { datasets: sets },
    options: { ...options, animation: false, maintainAspectRatio: false, plugins: { legend, tooltip } } });
}

function sortRows(table, header) {
  const isNumber = header.classList.contains("number");
  const order = header.getAttribute("aria-sort");
  const descending = order ? order === "ascending" : isNumber;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const cell = (row) => row.cells[header.cellIndex];
  const number = (row) => Number(cell(row).dataset.value ?? (descending ? -Number.MAX_VALUE : Number.MAX_VALUE));
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) =>
    (isNumber ? Math.sign(number(a) - number(b)) : collator.compare(cell(a).textContent, cell(b).textContent));
  const body = table.tBodies[0];
  body.replaceChildren(...[...body.rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b))));
}

function filterRows(table, query) {
  const words = query.toLowerCase().split(/\s+/);
  for (const row of table.tBodies[0].rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

Chart.defaults.color = getThemeColor("muted");
Chart.defaults.borderColor = getThemeColor("line");
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
document.querySelectorAll(".plot").forEach(drawChart);
for (const table of document.querySelectorAll("table")) {
  for (const header of table.tHead.rows[0].cells) header.addEventListener("click", () => sortRows(table, header));
  table.closest("section").querySelector("input")?.addEventListener("input", (event) => filterRows(table, event.target.value));
}
