// One chart: its axes, lines and tooltip. uPlot draws it, and controls.js moves it.

// The same as .dash1 to .dash5 in charts.css.
const dashes = [[], [6, 3], [2, 2], [9, 3, 2, 3], [1, 4], [12, 4]];

function element(className, parent) {
  return parent.appendChild(Object.assign(document.createElement("div"), { className }));
}

// Every step that is partly in view counts, and so do the ends of a slope that enters it.
function pointsInView() {
  const beyond = axis.stepped ? 0 : 1;
  const first = Math.max(0, axis.indexAt(view.min) - beyond);
  return [first, Math.min(axis.xs.length - 1, axis.indexAt(view.max - 1e-9) + beyond)];
}

function yRange(chart) {
  const [first, last] = pointsInView();
  const { limits, breaches, bands } = marksInView(chart);
  const values = [
    ...chart.lines.filter(line => !line.hidden).flatMap(line => line.values.slice(first, last + 1)),
    ...limits.map(limit => limit.value),
    ...breaches.map(breach => breach.y),
    ...bands.flatMap(band => [band.low, band.high]),
  ].filter(n => n !== null && (!chart.log || n >= 1e-6));
  if (!values.length) return chart.log ? [6e-4, 1] : [0, 1];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (chart.log) return [10 ** Math.floor(Math.log10(low)) * 0.6, high * 3];
  if (chart.unit !== "ratio") return [Math.min(0, low * 1.1), high > 0 ? high * 1.18 : 1];
  if (low > 0.3 && high <= 1) return [Math.max(0, low - Math.max(0.01, (1 - low) * 0.3)), 1 + (1 - low) * 0.04];
  return [0, high > 0.85 ? high * 1.03 : high * 1.18 || 0.01];
}

// On a timeline a value holds for its whole step, so that one between two gaps still shows.
function linePath(u, line) {
  const stroke = new Path2D();
  const [first, last] = pointsInView();
  const pixel = (at, scale) => u.valToPos(at, scale, true);
  const inside = at => (axis.stepped ? Math.max(view.min, Math.min(view.max, at)) : at);
  let joined = false;
  for (let i = first; i <= last; i++) {
    if (line.values[i] === null) {
      joined &&= !axis.stepped;
      continue;
    }
    const y = pixel(Math.max(line.values[i], u.scales.y.min), "y"); // a logarithmic axis has no zero
    const [from, to] = axis.span(i).map(at => pixel(inside(at), "x"));
    stroke[joined ? "lineTo" : "moveTo"](from, y);
    stroke.lineTo(to, y);
    joined = true;
  }
  return { stroke };
}

function series(line) {
  const stroke = () => lineColour(line);
  return {
    stroke,
    width: line.look ? 1.5 : 2,
    dash: dashes[(line.look + Math.floor(line.look / 6)) % 6].map(n => n * uPlot.pxRatio),
    paths: u => linePath(u, line),
    points: { show: !axis.stepped && axis.xs.length <= 100, size: 6, stroke, fill: stroke },
  };
}

function axes(chart) {
  const both = { stroke: () => colour("faint"), font: "11px " + fontFamily, ticks: { show: false } };
  const x = { ...both, size: 28, gap: 8, space: plot.runs ? 90 : 60, grid: { show: false } };
  const y = { ...both, size: 64, space: 26, grid: { stroke: () => colour("rule"), width: 1 } };
  x.values = (_, ticks) => ticks.map(axis.tick);
  y.values = (_, ticks) => ticks.map(n => formatValue(chart.unit, n));
  if (axis.increments) x.incrs = axis.increments;
  if (chart.log) {
    const decades = [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 100, 1000];
    y.splits = (_, __, min, max) => decades.filter(n => n >= min && n <= max);
    y.filter = (_, ticks) => ticks;
  }
  return [x, y];
}

class Chart {
  constructor(data, figure) {
    Object.assign(this, { data, figure, holder: element("live", figure) });
    const options = {
      width: this.holder.clientWidth,
      height: axis.stepped ? 150 : 200,
      padding: [faults.length ? 18 : 10, 16, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      select: { show: false },
      scales: {
        x: { time: false, range: () => [view.min, view.max] },
        y: { distr: data.log ? 3 : 1, range: () => yRange(data) },
      },
      axes: axes(data),
      series: [{}, ...data.lines.map(series)],
      hooks: {
        drawAxes: [u => Pen.use(u, pen => drawBehindLines(pen, data))],
        draw: [u => Pen.use(u, pen => drawOverLines(pen, data))],
      },
    };
    this.u = new uPlot(options, [axis.xs, ...data.lines.map(line => line.values)], this.holder);
    for (const part of ["selection", "cursor", "tip"]) this[part] = element(part, this.u.over);

    // To a screen reader a chart is a slider, whose value is the tooltip.
    Object.assign(this.holder, { tabIndex: 0, role: "slider", ariaLabel: data.title });
    Object.assign(this.holder, { ariaValueNow: 0, ariaValueMax: axis.xs.length - 1 });
    this.showCursor();
  }

  redraw() {
    this.u.batch(() => {
      const [min, max] = yRange(this.data);
      this.u.setScale("x", { min: view.min, max: view.max });
      this.u.setScale("y", { min, max });
      this.u.redraw(false, true);
    });
    this.showCursor();
  }

  fit() {
    const width = this.holder.clientWidth;
    if (width > 0 && width !== this.u.width) this.u.setSize({ width, height: this.u.height });
  }

  toggle(i) {
    const line = this.data.lines[i];
    line.hidden = !line.hidden;
    this.u.setSeries(i + 1, { show: !line.hidden });
    this.redraw();
    return !line.hidden;
  }

  xAt(event) {
    const box = this.u.over.getBoundingClientRect();
    return view.min + Math.max(0, Math.min(1, (event.clientX - box.left) / box.width)) * (view.max - view.min);
  }

  pixelOf(x) {
    return ((x - view.min) / (view.max - view.min)) * this.u.over.clientWidth;
  }

  showSelection(from, to) {
    const [a, b] = [this.pixelOf(from), this.pixelOf(to)];
    Object.assign(this.selection.style, { left: Math.min(a, b) + "px", width: Math.abs(b - a) + "px" });
  }

  showCursor() {
    this.cursor.hidden = this.tip.hidden = view.cursor === null;
    if (view.cursor === null) return;
    const lines = describe(this.data, view.cursor);
    this.tip.textContent = lines.join("\n");
    Object.assign(this.holder, { ariaValueNow: axis.indexAt(view.cursor), ariaValueText: lines.join("; ") });

    const { clientWidth, offsetLeft } = this.u.over;
    const [left, width] = [this.pixelOf(view.cursor), this.tip.offsetWidth];
    const beside = left > clientWidth / 2 ? left - width - 12 : left + 12;
    this.cursor.style.left = left + "px";
    this.tip.style.left = Math.max(-offsetLeft, Math.min(beside, clientWidth - width)) + "px";
  }
}
