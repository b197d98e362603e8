// Draws the page's plot (see plot.go). Text from it goes only to textContent and to canvases.
(() => {
  "use strict";
  const plot = JSON.parse(document.getElementById("plot").textContent);
  if (!plot.charts?.length) return;
  document.documentElement.classList.add("drawn");

  const scales = plot.scales, faults = plot.faults ?? [], reset = document.getElementById("reset");
  const count = plot.charts[0].lines[0].values.length;
  const from = i => i * plot.step, to = i => (i === count - 1 ? plot.end : (i + 1) * plot.step);
  const xs = scales ?? Array.from({ length: count }, (_, i) => (from(i) + to(i)) / 2);
  const whole = { min: 0, max: scales ? scales.at(-1) * 1.05 : plot.end };
  const family = getComputedStyle(document.body).fontFamily;
  const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
  const signs = { pass: "✓ ", fail: "✗ ", inconclusive: "? " };
  const dashes = [[], [6, 3], [2, 2], [9, 3, 2, 3], [1, 4], [12, 4]];
  const colourOf = line => colour("line" + (line.look % 6));
  const dashOf = line => dashes[(line.look + Math.floor(line.look / 6)) % 6];

  const number = (n, digits = 4) => n.toLocaleString("en-US", Math.abs(n) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
  const formats = {
    number,
    ratio: n => number(n * 100, n > 0.999 ? 6 : 4) + "%",
    per_second: n => number(n) + "/s",
    seconds: n => (n >= 1 || n === 0 ? number(n, 3) + "s" : n >= 1e-3 ? number(n * 1e3, 3) + "ms" : number(n * 1e6, 3) + "µs"),
  };
  function formatX(x) {
    if (scales) return number(x) + "×";
    if (plot.end <= 300) return number(x, 5) + "s";
    const parts = [[Math.floor(x / 3600), "h"], [Math.floor(x / 60) % 60, "m"], [+(x % 60).toFixed(2), "s"]];
    return parts.filter(([n]) => n).flat().join("") || "0s";
  }

  // A pen draws in CSS pixels, whatever the screen's density.
  function withPen(u, draw) {
    const ctx = u.ctx, r = uPlot.pxRatio, b = u.bbox;
    ctx.save();
    ctx.scale(r, r);
    ctx.setLineDash([]);
    Object.assign(ctx, { font: "600 11px " + family, textAlign: "left", textBaseline: "middle", lineJoin: "round" });
    const box = { left: b.left / r, right: (b.left + b.width) / r, top: b.top / r, bottom: (b.top + b.height) / r };
    const taken = [];
    draw({
      ctx, ...box,
      x: value => Math.min(box.right, Math.max(box.left, u.valToPos(value, "x", true) / r)),
      y: value => Math.min(box.bottom, u.valToPos(value, "y", true) / r),
      shows: (a, z = a) => z >= u.scales.x.min && a <= u.scales.x.max,
      stroke(style, width, dash, ...points) {
        Object.assign(ctx, { strokeStyle: style, lineWidth: width });
        ctx.setLineDash(dash);
        ctx.beginPath();
        points.forEach(point => ctx.lineTo(...point));
        ctx.stroke();
        ctx.setLineDash([]);
      },
      // A label takes the first of its heights at which it covers no other.
      label(text, style, x, ...heights) {
        if (text.length > 40) text = text.slice(0, 39) + "…";
        const width = ctx.measureText(text).width;
        x = Math.max(box.left + 2, Math.min(x, box.right - width - 2));
        const y = heights.find(y => !taken.some(t => Math.abs(t.y - y) < 12 && x < t.x + t.width + 4 && t.x < x + width + 4));
        if (y === undefined) return;
        taken.push({ x, y, width });
        Object.assign(ctx, { strokeStyle: colour("card"), lineWidth: 4, fillStyle: style });
        ctx.strokeText(text, x, y);
        ctx.fillText(text, x, y);
      },
    });
    ctx.restore();
  }

  function drawFaults(pen) {
    for (const fault of faults.filter(f => pen.shows(f.from, Math.max(f.to, f.recovered)))) {
      const [a, b, c] = [fault.from, fault.to, fault.recovered].map(pen.x), height = pen.bottom - pen.top;
      pen.ctx.fillStyle = colour("fault") + "26";
      pen.ctx.fillRect(a, pen.top, b - a, height);
      pen.ctx.fillStyle = colour("fault") + "10";
      pen.ctx.fillRect(b, pen.top, Math.max(0, c - b), height);
      pen.stroke(colour("fault"), 1, [], [a, pen.top - 13], [a, pen.bottom]);
      pen.label(fault.name, colour("faint"), a + 4, pen.top - 7, pen.top + 7);
    }
  }

  function drawMarks(pen, chart) {
    const red = colour("fail"), ink = colour("ink");
    for (const line of chart.lines) {
      const marks = (points, glyph, y) => points?.forEach(i => pen.shows(xs[i]) && pen.ctx.fillText(glyph, pen.x(xs[i]) - 4, y));
      pen.ctx.fillStyle = colourOf(line);
      marks(line.endless, "▲", pen.top + 5);
      marks(line.holes, "○", pen.bottom - 6);
    }
    for (const breach of (chart.breaches ?? []).filter(b => pen.shows(b.x))) {
      const x = pen.x(breach.x), y = pen.y(breach.y);
      for (const [style, width] of [[colour("card"), 5], [red, 2.5]]) {
        for (const d of [-4.5, 4.5]) pen.stroke(style, width, [], [x - 4.5, y - d], [x + 4.5, y + d]);
      }
      if (breach.label) pen.label(breach.label, red, x + 9, y + (chart.limits?.[0]?.floor && y < pen.bottom - 20 ? 11 : -9));
    }
    for (const limit of chart.limits ?? []) {
      const spans = (limit.spans ?? [[whole.min, whole.max]]).filter(span => pen.shows(...span));
      const y = pen.y(limit.value), style = limit.verdict === "fail" ? red : ink, side = limit.floor ? 1 : -1;
      for (const [a, b] of spans.map(span => span.map(pen.x))) {
        pen.stroke(style, 1, [], [a, y], [b, y]);
        for (let x = a; x < b - 3; x += 7) pen.stroke(style + "99", 1, [], [x, y], [x + 4, y + 4 * side]);
      }
      const heights = [12, 25, -10].map(d => y + d * side).filter(h => h < pen.bottom - 4 && h > pen.top);
      if (spans.length) pen.label((signs[limit.verdict] ?? "") + limit.label, style, pen.x(spans[0][0]) + 4, ...heights);
    }
  }

  // A value holds for its whole interval, so that one between two gaps still shows.
  function steps(u, series, first, last) {
    const stroke = new Path2D(), values = u.data[series];
    let joined = false;
    for (let i = Math.max(0, first - 1); i <= Math.min(count - 1, last + 1); i++) {
      if (values[i] === null) { joined = false; continue; }
      const y = u.valToPos(values[i], "y", true);
      stroke[joined ? "lineTo" : "moveTo"](u.valToPos(from(i), "x", true), y);
      stroke.lineTo(u.valToPos(to(i), "x", true), y);
      joined = true;
    }
    return { stroke };
  }

  function yRange(chart, low, high) {
    const all = [low, high, ...(chart.limits ?? []).map(l => l.value), ...(chart.breaches ?? []).map(b => b.y)].filter(Number.isFinite);
    if (!all.length) return chart.log ? [1e-3, 1] : [0, 1];
    [low, high] = [Math.min(...all), Math.max(...all)];
    if (chart.log) return [10 ** Math.floor(Math.log10(Math.max(low, 1e-6))) * 0.6, Math.max(high, 1e-5) * 3];
    if (chart.unit === "ratio" && low > 0.3 && high <= 1) return [Math.max(0, low - Math.max(0.01, (1 - low) * 0.3)), 1 + (1 - low) * 0.04];
    return [Math.min(0, low * 1.1), high > 0 ? high * (chart.unit === "ratio" && high > 0.85 ? 1.03 : 1.18) : chart.unit === "ratio" ? 0.01 : 1];
  }

  function describe(chart, i) {
    const when = scales ? "scale " + formatX(xs[i]) : formatX(from(i)) + " – " + formatX(to(i));
    const during = faults.filter(f => f.from < to(i) && f.to >= from(i)).map(f => " · " + f.name).join("");
    const figure = line => line.endless?.includes(i) ? "no reply" : line.values[i] === null ? "no data" : (formats[chart.unit] ?? number)(line.values[i]);
    return [when + during, ...chart.lines.map(line => line.name + ": " + figure(line))].join("\n");
  }

  function legend(chart) {
    const item = (...parts) => { const span = document.createElement("span"); span.append(...parts); return span; };
    const items = chart.lines.map(line => {
      const swatch = Object.assign(document.createElement("canvas"), { width: 48, height: 24 }), ctx = swatch.getContext("2d");
      Object.assign(ctx, { strokeStyle: colourOf(line), lineWidth: 4 });
      ctx.setLineDash(dashOf(line).map(n => n * 2));
      ctx.stroke(new Path2D("M0 12H48"));
      return item(swatch, line.name);
    });
    if (chart.lines.some(line => line.endless)) items.push(item("▲ no reply"));
    if (chart.lines.some(line => line.holes)) items.push(item("○ samples missing"));
    return items;
  }

  let charts = [];
  function zoom(range) {
    reset.hidden = range === whole;
    charts.forEach(u => u.setScale("x", { ...range }));
  }

  // uPlot follows only a mouse.
  function zoomByTouch(u) {
    let began;
    const at = e => Math.max(0, Math.min(u.over.clientWidth, e.clientX - u.over.getBoundingClientRect().left));
    const select = (e, done) => u.setSelect({ left: Math.min(began, at(e)), width: Math.abs(at(e) - began), top: 0, height: u.over.clientHeight }, done);
    const onTouch = (type, act) => u.over.addEventListener(type, e => e.pointerType === "touch" && act(e));
    onTouch("pointerdown", e => (began = at(e)));
    onTouch("pointermove", e => select(e, false));
    onTouch("pointerup", e => select(e, true));
    onTouch("pointercancel", () => u.setSelect({ width: 0, height: 0 }, false));
  }

  function draw(chart, figure) {
    const caption = figure.firstElementChild, holder = document.createElement("div");
    caption.replaceChildren(caption.firstElementChild, ...legend(chart));
    figure.replaceChildren(caption, holder);
    const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
    const axis = { stroke: colour("faint"), font: "11px " + family, ticks: { show: false }, grid: { stroke: colour("rule"), width: 1 } };
    const incrs = scales ? undefined : [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 604800, 2592000, 15552000];
    const decades = (_, __, min, max) => [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 100, 1000].filter(n => n >= min * 0.99 && n <= max);
    const u = new uPlot({
      width: holder.clientWidth, height: scales ? 210 : 156, padding: [faults.length ? 18 : 10, 16, 0, 0], legend: { show: false },
      scales: {
        x: { time: false, range: (_, min, max) => [min, max] },
        y: { distr: chart.log ? 3 : 1, range: (_, low, high) => yRange(chart, low, high) },
      },
      axes: [
        { ...axis, size: 28, gap: 6, space: 70, grid: { show: false }, ...(incrs && { incrs }), values: (_, ticks) => ticks.map(formatX) },
        { ...axis, size: 72, space: 26, ...(chart.log && { splits: decades, filter: (_, ticks) => ticks }), values: (_, ticks) => ticks.map(n => (formats[chart.unit] ?? number)(n)) },
      ],
      series: [{}, ...chart.lines.map(line => ({
        stroke: colourOf(line), width: line.look ? 1.5 : 2, dash: dashOf(line).map(n => n * uPlot.pxRatio),
        ...(scales ? { spanGaps: true, points: { show: true, size: 6, fill: colourOf(line) } } : { paths: steps, points: { show: false } }),
      }))],
      cursor: { y: false, sync: { key: "page", filters: { pub: type => type === "mousemove" || type === "mouseleave" } }, drag: { setScale: false }, bind: { dblclick: () => () => zoom(whole) } },
      hooks: {
        drawAxes: [u => withPen(u, drawFaults)],
        draw: [u => withPen(u, pen => drawMarks(pen, chart))],
        setSelect: [u => {
          const { left, width } = u.select;
          charts.forEach(other => other.setSelect({ width: 0, height: 0 }, false));
          if (width > 4) zoom({ min: u.posToVal(left, "x"), max: u.posToVal(left + width, "x") });
        }],
        setCursor: [u => {
          const { idx, left } = u.cursor;
          tip.hidden = idx === null || idx === undefined || left < 0;
          if (tip.hidden) return;
          tip.textContent = describe(chart, idx);
          const beside = left > u.over.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12;
          tip.style.left = Math.max(-u.over.offsetLeft, Math.min(beside, u.over.clientWidth - tip.offsetWidth)) + "px";
        }],
      },
    }, [xs, ...chart.lines.map(line => (chart.log ? line.values.map(n => (n === null ? n : Math.max(n, 1e-6))) : line.values))], holder);
    u.over.append(tip);
    zoomByTouch(u);
    u.root.setAttribute("role", "img");
    u.root.setAttribute("aria-label", chart.title + ": " + chart.lines.map(line => line.name).join("; "));
    return u;
  }

  function drawAll() {
    charts.forEach(u => u.destroy());
    charts = [...document.querySelectorAll("#charts figure")].map((figure, i) => draw(plot.charts[i], figure));
    window.charts = charts;
    zoom(whole);
  }
  drawAll();
  reset.addEventListener("click", () => zoom(whole));
  matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", drawAll);
  new ResizeObserver(() => charts.forEach(u => u.setSize({ width: u.root.parentNode.clientWidth, height: u.height }))).observe(document.getElementById("charts"));
})();
