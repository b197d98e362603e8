package html

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestInABrowser(t *testing.T) {
	b, run := newBrowser(t), rendered(t, Report, incident("sale", time.Minute))
	for _, page := range []struct{ name, html string }{
		{"run", rendered(t, Report, incident(hostile, time.Minute))},
		{"hour", rendered(t, Report, incident(hostile, time.Hour))},
		{"interrupted", rendered(t, Report, interrupted(hostile))},
		{"leaks", rendered(t, Report, leaky(hostile))},
		{"capacity", rendered(t, Capacity, search(hostile))},
		{"exploration", rendered(t, Exploration, exploration(hostile))},
		{"comparison", rendered(t, Comparison, comparison(hostile))},
		{"trend", rendered(t, Trend, manyRuns(hostile))},
	} {
		t.Run(page.name, func(t *testing.T) { b.testScreens(t, page.html) })
	}
	t.Run("mouse", func(t *testing.T) { b.testMouse(t, run) })
	t.Run("legend", func(t *testing.T) { b.testLegend(t, run) })
	t.Run("keyboard", func(t *testing.T) { b.testKeyboard(t, run) })
	t.Run("touch", func(t *testing.T) { b.testTouch(t, run) })
	t.Run("shift", func(t *testing.T) { b.testShift(t, rendered(t, Trend, manyRuns("sale"))) })
	t.Run("without scripts", func(t *testing.T) { b.testWithoutScripts(t, run) })

	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.troubles) > 0 {
		t.Errorf("the browser had these troubles: %q", b.troubles)
	}
}

// On each chart some line must have left pixels of its own colour.
const allDrawn = `charts.length === all("#charts figure").length && charts.every(({u}) => {
	const colours = u.series.slice(1).map(line => line.stroke().match(/\w\w/g).map(hex => parseInt(hex, 16)));
	const copy = new OffscreenCanvas(u.ctx.canvas.width, u.ctx.canvas.height).getContext("2d");
	copy.drawImage(u.ctx.canvas, 0, 0);
	const pixels = copy.getImageData(u.bbox.left, u.bbox.top, u.bbox.width + 1, u.bbox.height + 2).data;
	const isLine = i => colours.some(colour => colour.every((part, n) => Math.abs(part - pixels[i + n]) < 8));
	let found = 0;
	for (let i = 0; i < pixels.length && found < 10; i += 4) found += isLine(i);
	return found === 10 && u.width === u.root.parentNode.clientWidth;
})`

const (
	allSketched = `all(".sketch").length === all("#charts figure").length && !all("canvas").some(c => c.checkVisibility()) &&
		all(".sketch").every(s => s.checkVisibility() && [...s.querySelectorAll("path")].some(p => p.getTotalLength() > 0))`
	fitsTheScreen = `document.documentElement.scrollWidth <= innerWidth &&
		all("td").every(cell => cell.getBoundingClientRect().right <= innerWidth)`
	isDark = `getComputedStyle(document.body).color.match(/\d+/)[0] > 128`
)

func (b *browser) testScreens(t *testing.T, page string) {
	if len(page) > 1e6 {
		t.Errorf("the page has %d bytes", len(page))
	}
	b.open(t, page, screen{})
	b.want(t, "hostile names as text", `!window.pwned && !document.images.length && document.scripts.length === 2 &&
		one("h1").innerText.includes("<img src=")`)
	b.want(t, "no text turned round, but in a command to be copied", `all("title, p, h1, h3, td, dt, dd, li, summary, figure")
		.every(element => !element.textContent.includes("\u202e"))`)
	b.want(t, "every link within the page to lead somewhere", `all("a[href^='#']").every(a => one(a.hash))`)
	for _, s := range []screen{{}, {dark: true}, {narrow: true, dark: true}, {narrow: true}} {
		b.use(t, s)
		b.want(t, fmt.Sprintf("the colours of %+v", s), fmt.Sprintf("(%s) === %t", isDark, s.dark))
		b.want(t, fmt.Sprintf("every chart on %+v", s), allDrawn)
		b.want(t, fmt.Sprintf("all within %+v", s), fitsTheScreen)
	}
	b.use(t, screen{dark: true, print: true})
	b.want(t, "still charts on paper", allSketched)
	b.want(t, "dark ink, and nothing folded away", `!(`+isDark+`) && all("details > :last-child").every(d => d.checkVisibility())`)

	b.open(t, page, screen{narrow: true, noScripts: true})
	b.want(t, "still charts without scripts", `!one("canvas") && `+allSketched)
	b.want(t, "no button that does nothing", `!all("button:enabled").some(button => button.checkVisibility())`)
	b.want(t, "all within the screen without scripts", fitsTheScreen)
}

// One finding of incident is the stale write, from 10s to 18s.
const (
	staleLink   = `all(".finding").find(f => f.innerText.includes("stale_window")).querySelector("a")`
	staleMoment = `near(view.moment?.from, 10) && near(view.moment.to, 18) && zoomedTo(6, 22) &&
		onScreen(titled("Stale data").holder) && document.activeElement === titled("Stale data").holder`
)

func tipOf(title string) string { return fmt.Sprintf("titled(%q).tip.innerText", title) }

func (b *browser) testMouse(t *testing.T, page string) {
	b.open(t, page, screen{})
	b.want(t, "the timeline and a finding on the first screen", `onScreen(one("figcaption")) && onScreen(one(".finding .heading"))`)
	for at, want := range map[float64]string{18.5: "", 19.5: "fault: sale", 21.5: "fault: sale", 22.5: "recovering", 23.5: "recovering", 24.5: ""} {
		b.hover(t, b.at(t, "Load", at))
		b.want(t, fmt.Sprintf("%q at %vs", want, at), fmt.Sprintf(`%s.startsWith("%ds") && (%[1]s.match(/fault: sale|recovering/)?.[0] ?? "") === %[3]q`,
			tipOf("Database"), int(at), want))
	}
	b.want(t, "a sliver of a fault left out", `{
		const fault = faults[0], before = {...fault};
		Object.assign(fault, {to: 22.003, recovered: 22.004});
		const named = faultsAt(22, 22.5);
		Object.assign(fault, before);
		named.length === 0 }`)
	b.want(t, "the table's word for no time", `formatValue("seconds", 9.99e-7) === "0s" && formatValue("seconds", 0.0021) === "2.1ms"`)

	b.drag(t, b.at(t, "Load", 20.6), b.at(t, "Load", 24))
	b.want(t, "all charts zoomed", `zoomedTo(20.6, 24)`)
	b.hover(t, b.at(t, "Load", 20.9))
	b.want(t, "the second under the pointer", tipOf("Database")+`.startsWith("20s – 21s") && `+tipOf("Database")+`.includes("900/s")`)
	b.want(t, "an axis that fits a step which is partly in view", `titled("Database").u.scales.y.max > 900`)
	b.use(t, screen{dark: true})
	b.want(t, "the zoom kept in the dark", isDark+` && zoomedTo(20.6, 24) && `+allDrawn)
	b.centreOf(t, "charts.at(-1).holder")
	b.want(t, "the reset button in sight", `scrollY > 300 && onScreen(one("#reset"))`)
	b.click(t, `one("#reset")`)
	b.want(t, "the zoom reset", `zoomedTo(0, 60) && one("#reset").disabled`)

	b.drag(t, b.at(t, "Load", 5), b.at(t, "Load", 20.3))
	b.want(t, "an axis that fits the last step", `zoomedTo(5, 20.3) && titled("Latency").u.scales.y.max > 0.5`)
	b.click(t, `one("#reset")`)
	b.drag(t, b.at(t, "Load", 45), b.at(t, "Load", 55))
	b.want(t, "an axis without the marks that are out of view", `zoomedTo(45, 55) && titled("Database").u.scales.y.max < 20`)

	for range 2 { // the second click changes no address
		b.click(t, `one("#reset")`)
		b.want(t, "the zoom reset", `zoomedTo(0, 60)`)
		b.click(t, staleLink)
		b.want(t, "the finding's moment", staleMoment)
	}
}

func (b *browser) testLegend(t *testing.T, page string) {
	b.open(t, page, screen{})
	const p99 = `titled("Latency").figure.querySelector("button")`
	b.click(t, p99)
	b.want(t, "the line hidden", `!titled("Latency").u.series[1].show && `+p99+`.ariaPressed === "false"`)
	b.click(t, `titled("Database").figure.querySelector("button")`)
	b.want(t, "the axis rescaled", `titled("Database").u.scales.y.max <= 1`)
	b.click(t, `titled("Database").figure.querySelector("button")`)
	b.want(t, "the line back", `titled("Database").u.scales.y.max > 900 && `+allDrawn)
}

func (b *browser) testKeyboard(t *testing.T, page string) {
	b.open(t, page, screen{})
	b.tabTo(t, `titled("Database").holder`)
	b.do(t, chromedp.KeyEvent(kb.Home+kb.PageDown+kb.ArrowRight+kb.ArrowRight+kb.ArrowLeft))
	b.want(t, "a chart's values", `document.activeElement.ariaValueText === "4s – 5s; demand (db_demand): 13/s" && onScreen(titled("Database").tip)`)
	b.do(t, chromedp.KeyEvent("+"+kb.End))
	b.want(t, "a zoom that follows the cursor", `zoomedTo(30, 60) && `+tipOf("Database")+`.startsWith("59s")`)
	b.do(t, chromedp.KeyEvent(kb.Escape))
	b.want(t, "the zoom reset", `zoomedTo(0, 60)`)

	b.tabTo(t, staleLink)
	b.do(t, chromedp.KeyEvent(kb.Enter))
	b.want(t, "the finding's moment", staleMoment)

	evaluate[bool](t, b, `navigator.clipboard.writeText = async text => { window.copied = text }; true`)
	b.tabTo(t, `all(".command button").at(-1)`)
	b.do(t, chromedp.KeyEvent(kb.Enter))
	b.want(t, "the command copied", `window.copied === "cachedrill run sale --set 'a=b c'" && document.activeElement.innerText === "Copied"`)
}

func (b *browser) testTouch(t *testing.T, page string) {
	b.open(t, page, screen{narrow: true})
	for _, at := range []float64{2.5, 20.5, 58.5} {
		b.touch(t, b.at(t, "Database", at))
		b.want(t, "the tapped second, within the screen",
			fmt.Sprintf(`%s.startsWith("%ds") && onScreen(titled("Database").tip) && %s`, tipOf("Database"), int(at), fitsTheScreen))
	}
	b.touch(t, b.centreOf(t, staleLink))
	b.want(t, "the finding's moment", staleMoment)
	b.touch(t, b.centreOf(t, `one("#reset")`))
	b.want(t, "the zoom reset", `zoomedTo(0, 60)`)
	// The drag comes last, since the browser takes a tap right after one as the end of a fling.
	b.touch(t, b.at(t, "Database", 15), b.at(t, "Database", 25), b.at(t, "Database", 30))
	b.want(t, "all charts zoomed", `zoomedTo(15, 30)`)
}

func (b *browser) testShift(t *testing.T, page string) {
	b.open(t, page, screen{})
	b.click(t, `one("a[href^='#shift']")`)
	b.want(t, "the run at which the figure shifted", `!!view.moment && onScreen(one(".active .tip")) &&
		one(".active .tip").innerText.startsWith(plot.runs[view.moment.from].name)`)
}

func (b *browser) testWithoutScripts(t *testing.T, page string) {
	b.open(t, page, screen{narrow: true, noScripts: true})
	b.want(t, "the verdict and the tables", `["✗ FAIL", "900/s", "first fresh read", "p99.9"].every(s => document.body.innerText.includes(s))`)
	b.touch(t, b.centreOf(t, staleLink))
	b.want(t, "the finding's moment, shaded on its chart", `{
		const figure = one(":target")?.closest("figure");
		!!figure && figure.innerText.includes("Stale data") && onScreen(figure) && getComputedStyle(figure.querySelector(".moment")).opacity > 0 }`)
}
