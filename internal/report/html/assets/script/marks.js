// What a chart has beside its lines: faults, bands, bounds, breaches and flags.
const fontFamily = getComputedStyle(document.body).fontFamily;
const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
const lineColour = line => colour("line" + (line.look % 6));

// A Pen draws in CSS pixels, whatever the screen's density.
class Pen {
  static use(u, draw) {
    u.ctx.save();
    u.ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
    u.ctx.font = "600 11px " + fontFamily;
    Object.assign(u.ctx, { textAlign: "left", textBaseline: "middle", lineJoin: "round" });
    draw(new Pen(u));
    u.ctx.restore();
  }

  constructor(u) {
    const { left, top, width, height } = u.bbox;
    const edges = [left, top, left + width, top + height];
    [this.left, this.top, this.right, this.bottom] = edges.map(n => n / uPlot.pxRatio);
    Object.assign(this, { u, ctx: u.ctx, labels: [] });
  }

  x(value) {
    return Math.min(this.right, Math.max(this.left, this.u.valToPos(value, "x", true) / uPlot.pxRatio));
  }

  y(value) {
    return Math.min(this.bottom, this.u.valToPos(value, "y", true) / uPlot.pxRatio);
  }

  stroke(style, width, from, to, dash = []) {
    Object.assign(this.ctx, { strokeStyle: style, lineWidth: width });
    this.ctx.setLineDash(dash);
    this.ctx.stroke(new Path2D(`M${from} L${to}`));
  }

  shade(style, from, to, top = this.top, bottom = this.bottom) {
    this.ctx.fillStyle = style;
    this.ctx.fillRect(this.x(from), top, Math.max(0, this.x(to) - this.x(from)), bottom - top);
  }

  // A label takes the first of its heights at which it covers no other.
  label(whole, style, wantedX, heights) {
    const text = shorten(whole, 40);
    const width = this.ctx.measureText(text).width;
    const x = Math.max(this.left + 2, Math.min(wantedX, this.right - width - 2));
    const covers = (other, y) => Math.abs(other.y - y) < 12 && x < other.x + other.width + 4 && other.x < x + width + 4;
    const y = heights.find(height => !this.labels.some(other => covers(other, height)));
    if (y === undefined) return;
    this.labels.push({ x, y, width });
    Object.assign(this.ctx, { strokeStyle: colour("card"), lineWidth: 4, fillStyle: style });
    this.ctx.setLineDash([]);
    this.ctx.strokeText(text, x, y);
    this.ctx.fillText(text, x, y);
  }
}

const limitSpans = limit => (limit.spans ?? [[axis.whole.min, axis.whole.max]]).filter(span => view.shows(...span));

function drawBehindLines(pen, chart) {
  for (const band of chart.bands ?? []) {
    pen.shade(colour("line0") + "22", band.from, band.to, pen.y(band.high), pen.y(band.low));
  }
  for (const fault of faults) {
    pen.shade(colour("fault") + "2c", fault.from, fault.to);
    pen.shade(colour("fault") + "14", fault.to, fault.recovered);
  }
  if (view.moment) pen.shade(colour("fail") + "1a", view.moment.from, view.moment.to);
}

function drawOverLines(pen, chart) {
  drawFaults(pen);
  drawGaps(pen, chart);
  drawBreaches(pen, chart);
  drawLimits(pen, chart);
  drawMoments(pen, chart);
}

function drawFaults(pen) {
  for (const fault of faults.filter(f => view.shows(f.from, Math.max(f.to, f.recovered)))) {
    const x = pen.x(fault.from);
    if (view.shows(fault.from)) pen.stroke(colour("fault"), 1, [x, pen.top - 13], [x, pen.bottom]);
    pen.label(fault.name, colour("faint"), x + 4, [pen.top - 7, pen.top + 7]);
  }
}

function drawGaps(pen, chart) {
  const draw = (points, glyph, y) => {
    for (const x of (points ?? []).map(i => axis.xs[i])) {
      if (view.shows(x)) pen.ctx.fillText(glyph, pen.x(x) - 4, y);
    }
  };
  for (const line of chart.lines.filter(l => !l.hidden)) {
    pen.ctx.fillStyle = lineColour(line);
    draw(line.endless, "▲", pen.top + 5);
    draw(line.holes, "○", pen.bottom - 6);
  }
}

function drawBreaches(pen, chart) {
  for (const breach of marksInView(chart).breaches) {
    const [x, y] = [pen.x(breach.x), pen.y(breach.y)];
    for (const [style, width] of [[colour("card"), 5], [colour("fail"), 2.5]]) {
      for (const d of [-4.5, 4.5]) pen.stroke(style, width, [x - 4.5, y - d], [x + 4.5, y + d]);
    }
    const below = chart.limits?.[0]?.floor && y < pen.bottom - 20;
    if (breach.label) pen.label(breach.label, colour("fail"), x + 9, [below ? y + 11 : y - 9, y + 11]);
  }
}

function drawLimits(pen, chart) {
  const signs = { pass: "✓ ", fail: "✗ ", inconclusive: "? " };
  for (const limit of marksInView(chart).limits) {
    const y = pen.y(limit.value);
    const style = colour(limit.verdict === "fail" ? "fail" : "ink");
    const side = limit.floor ? 1 : -1;
    const spans = limitSpans(limit).map(span => span.map(at => pen.x(at)));
    for (const [a, b] of spans) {
      pen.stroke(style, 1, [a, y], [b, y]);
      for (let x = a; x < b - 3; x += 7) pen.stroke(style + "80", 1, [x, y], [x + 4, y + 4 * side]);
    }
    const heights = [12, 25, -10].map(d => y + d * side).filter(h => h < pen.bottom - 4 && h > pen.top);
    pen.label((signs[limit.verdict] ?? "") + limit.label, style, spans[0][0] + 4, heights);
  }
}

function drawMoments(pen, chart) {
  for (const moment of (chart.moments ?? []).filter(m => view.shows(m.from, m.to))) {
    const [x, style] = [pen.x(moment.from), colour("fail")];
    if (view.shows(moment.from)) pen.stroke(style, 1, [x, pen.top], [x, pen.bottom + 3], [3, 3]);
    pen.stroke(style, 3, [x, pen.bottom + 3], [pen.x(moment.to), pen.bottom + 3]);
    pen.label(moment.label, style, x + 4, [pen.top + 8, pen.top + 21, pen.top + 34]);
  }
}

// A bound and its breach go with their line, or else hiding the line would leave the axis as it was.
function marksInView(chart) {
  const isShown = mark => !chart.lines.some(line => line.hidden && line.name === mark.line);
  return {
    limits: (chart.limits ?? []).filter(limit => isShown(limit) && limitSpans(limit).length),
    breaches: (chart.breaches ?? []).filter(breach => isShown(breach) && view.shows(breach.x)),
    bands: (chart.bands ?? []).filter(band => view.shows(band.from, band.to)),
  };
}
