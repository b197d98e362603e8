// The page's data (see plot.go), and its words. Text from it goes only to textContent, attributes and canvases.
const plot = JSON.parse(document.getElementById("plot").textContent);
const faults = plot.faults ?? [];

function formatNumber(n, digits = 3) {
  const isLarge = Math.abs(n) >= 10 ** (digits - 1);
  return n.toLocaleString("en-US", isLarge ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

// As in the tables, less than a microsecond is no time at all.
function formatDuration(seconds) {
  const size = Math.abs(seconds);
  if (size < 1e-6) return "0s";
  if (size < 1e-3) return formatNumber(seconds * 1e6) + "µs";
  if (size < 1) return formatNumber(seconds * 1e3) + "ms";
  return formatNumber(seconds) + "s";
}

function formatValue(unit, n) {
  if (unit === "seconds") return formatDuration(n);
  if (unit === "ratio") return formatNumber(n * 100, n > 0.99 ? 6 : 3) + "%";
  return formatNumber(n, 4) + (unit === "per_second" ? "/s" : "");
}

function formatTime(at) {
  const seconds = +at.toFixed(2);
  if (plot.end <= 300) return seconds + "s";
  const minutes = Math.floor(seconds / 60);
  const parts = [[Math.floor(minutes / 60), "h"], [minutes % 60, "m"], [+(seconds % 60).toFixed(2), "s"]];
  return parts.filter(([n]) => n).flat().join("") || "0s";
}

function shorten(text, length) {
  return text.length > length ? text.slice(0, length - 1) + "…" : text;
}

// An x axis has points at xs. Point i covers span(i), and indexAt finds the point under any x.
function timeAxis() {
  const count = plot.charts[0].lines[0].values.length;
  const span = i => [i * plot.step, i === count - 1 ? plot.end : (i + 1) * plot.step];
  const minutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 10080, 43200, 259200];
  return {
    xs: Array.from({ length: count }, (_, i) => (span(i)[0] + span(i)[1]) / 2),
    whole: { min: 0, max: plot.end },
    stepped: true,
    span,
    indexAt: x => Math.max(0, Math.min(count - 1, Math.floor(x / plot.step))),
    increments: [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, ...minutes.map(n => n * 60)],
    tick: formatTime,
    name: i => span(i).map(formatTime).join(" – "),
  };
}

function pointAxis(xs, whole) {
  const indexAt = x => xs.reduce((best, at, i) => (Math.abs(at - x) < Math.abs(xs[best] - x) ? i : best), 0);
  return { xs, whole, indexAt, span: i => [xs[i], xs[i]] };
}

function scaleAxis() {
  const tick = x => formatNumber(x) + "×";
  const whole = { min: 0, max: plot.scales.at(-1) * 1.05 };
  return { ...pointAxis(plot.scales, whole), tick, name: i => "scale " + tick(plot.scales[i]) };
}

function runAxis() {
  return {
    ...pointAxis([...plot.runs.keys()], { min: -0.5, max: plot.runs.length - 0.5 }),
    increments: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 50000],
    tick: x => shorten(plot.runs[x]?.name ?? "", 12),
    name: i => [plot.runs[i].name, plot.runs[i].detail].filter(Boolean).join("\n"),
  };
}

const axis = plot.charts?.length && (plot.scales ? scaleAxis() : plot.runs ? runAxis() : timeAxis());

// A fault from 5s to 10.003s is no part of the second from 10s to 11s, so a sliver counts only right under the pointer.
function faultsAt(i, x) {
  const [from, to] = axis.span(i);
  const covers = (a, b, share) => (a <= x && x < b) || Math.min(b, to) - Math.max(a, from) > share * (to - from);
  return faults.flatMap(fault => {
    if (covers(fault.from, fault.to, 0.1) || (from <= fault.from && fault.from < to)) return ["fault: " + fault.name];
    if (!covers(fault.to, fault.recovered, 0.02)) return [];
    return [`recovering from ${fault.name} until ${formatTime(fault.recovered)}`];
  });
}

// describe gives the lines of a tooltip.
function describe(chart, x) {
  const i = axis.indexAt(x);
  const figure = line => {
    if (line.endless?.includes(i)) return "no reply";
    return line.values[i] === null ? "no data" : formatValue(chart.unit, line.values[i]);
  };
  const shown = chart.lines.filter(line => !line.hidden);
  return [axis.name(i), ...faultsAt(i, x), ...shown.map(line => line.name + ": " + figure(line))];
}
