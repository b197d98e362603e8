// The zoom and the cursor that all charts share, and the mouse, fingers, keys and links that move them.
const charts = [];
const resetButton = document.getElementById("reset");

const view = {
  ...axis?.whole,
  cursor: null,
  moment: null,
  shows: (from, to = from) => to >= view.min && from <= view.max,
};

// zoom keeps the range's width, and slides it to lie within the run.
function zoom(from, to) {
  const { min, max } = axis.whole;
  const width = Math.min(max - min, Math.max(to - from, plot.step ? plot.step / 2 : (max - min) / 500));
  view.min = Math.max(min, Math.min(from, max - width));
  view.max = view.min + width;
  if (!view.shows(view.cursor)) view.cursor = null;
  resetButton.disabled = width === max - min && !view.moment;
  charts.forEach(chart => chart.redraw());
}

function resetZoom() {
  view.moment = null;
  zoom(-Infinity, Infinity);
}

function moveCursor(x, active) {
  view.cursor = x;
  charts.forEach(chart => chart.figure.classList.toggle("active", chart === active));
  charts.forEach(chart => chart.showCursor());
}

// A drag zooms. A finger that is lifted without one leaves the cursor where it tapped.
function followPointer(chart) {
  const over = chart.u.over;
  const endDrag = () => {
    began = null;
    chart.showSelection(0, 0);
  };
  let began = null;
  over.addEventListener("pointerdown", event => {
    if (event.button !== 0) return;
    began = chart.xAt(event);
    over.setPointerCapture(event.pointerId);
    moveCursor(began, chart);
  });
  over.addEventListener("pointermove", event => {
    moveCursor(chart.xAt(event), chart);
    if (began !== null) chart.showSelection(began, view.cursor);
  });
  over.addEventListener("pointerup", event => {
    const [from, to] = [began ?? chart.xAt(event), chart.xAt(event)].sort((a, b) => a - b);
    endDrag();
    if (chart.pixelOf(to) - chart.pixelOf(from) < 8) return;
    view.cursor = null;
    zoom(from, to);
  });
  over.addEventListener("pointercancel", () => {
    endDrag();
    moveCursor(null);
  });
  over.addEventListener("pointerleave", event => event.pointerType === "touch" || moveCursor(null));
  over.addEventListener("dblclick", resetZoom);
}

function followKeys(chart) {
  const here = () => axis.indexAt(view.cursor ?? view.min);
  const goTo = i => {
    const x = axis.xs[Math.max(0, Math.min(axis.xs.length - 1, i))];
    const half = (view.max - view.min) / 2;
    if (!view.shows(x)) zoom(x - half, x + half);
    moveCursor(x, chart);
  };
  const scale = factor => {
    const [x, half] = [axis.xs[here()], ((view.max - view.min) * factor) / 2];
    zoom(x - half, x + half);
  };
  const stride = Math.ceil(axis.xs.length / 20);
  const keys = {
    ArrowLeft: () => goTo(here() - 1),
    ArrowRight: () => goTo(here() + 1),
    PageUp: () => goTo(here() - stride),
    PageDown: () => goTo(here() + stride),
    Home: () => goTo(0),
    End: () => goTo(Infinity),
    "+": () => scale(0.5),
    "=": () => scale(0.5),
    "-": () => scale(2),
    Escape: resetZoom,
  };
  chart.holder.addEventListener("keydown", event => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  chart.holder.addEventListener("focus", () => chart.holder.matches(":focus-visible") && goTo(here()));
  chart.holder.addEventListener("blur", event => event.relatedTarget?.matches(".live") || moveCursor(null));
}

function followLegend(chart) {
  chart.figure.querySelectorAll("figcaption button").forEach((button, i) => {
    button.disabled = false;
    button.addEventListener("click", () => (button.ariaPressed = chart.toggle(i)));
  });
}

// The browser scrolls to a moment's chart. This zooms in on the moment, and hands the keys to that chart.
function showMoment(hash) {
  const isWanted = moment => "#" + moment.id === hash;
  const chart = charts.find(c => c.data.moments?.some(isWanted));
  if (!chart) return;
  view.moment = chart.data.moments.find(isWanted);
  const { from, to } = view.moment;
  const margin = Math.max((to - from) / 2, 3 * (plot.step ?? 1));
  zoom(from - margin, to + margin);
  chart.holder.focus({ preventScroll: true });
  moveCursor(axis.xs[axis.indexAt(from)], chart);
}

function startCharts() {
  document.documentElement.classList.add("drawn");
  document.querySelectorAll("#charts figure").forEach((figure, i) => charts.push(new Chart(plot.charts[i], figure)));
  for (const follow of [followPointer, followKeys, followLegend]) charts.forEach(follow);
  resetButton.addEventListener("click", resetZoom);
  new ResizeObserver(() => charts.forEach(chart => chart.fit())).observe(document.getElementById("charts"));
  matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => zoom(view.min, view.max));

  addEventListener("load", () => showMoment(location.hash));
  addEventListener("hashchange", () => showMoment(location.hash));
  // A second click on a link changes no hash. The wait lets the browser move the focus first.
  addEventListener("click", event => {
    if (event.target.closest("a")?.hash === location.hash) setTimeout(showMoment, 0, location.hash);
  });
}

if (axis) startCharts();
