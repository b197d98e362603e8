package html

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

// browser is a tab that notes every console message, exception and request for anything but a page.
type browser struct {
	ctx      context.Context
	mu       sync.Mutex
	troubles []string
	pages    int
}

func newBrowser(t *testing.T) *browser {
	slow.Skip(t)
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal("chromium is not on PATH; run scripts/test, or install it, as in: apt-get install chromium")
	}
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, flag := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	b := &browser{}
	b.ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(b.note))
	t.Cleanup(stop)
	return b
}

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventConsoleAPICalled:
		b.troubles = append(b.troubles, fmt.Sprint("console.", e.Type))
	case *runtime.EventExceptionThrown:
		b.troubles = append(b.troubles, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		b.troubles = append(b.troubles, e.Entry.Text)
	case *network.EventRequestWillBeSent:
		if strings.HasPrefix(e.Request.URL, "file:") && strings.HasSuffix(e.Request.URL, "/report.html") {
			b.pages++
		} else {
			b.troubles = append(b.troubles, "request for "+e.Request.URL)
		}
	}
}

func (b *browser) do(t *testing.T, steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		t.Fatal(err)
	}
}

func send[P any](command cdp.Command[P, cdp.Empty], params P) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, tab *chromedp.Target) error {
		_, err := cdp.Call(ctx, tab, command, params)
		return err
	})
}

func (b *browser) open(t *testing.T, page string, width int64, scheme string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
		t.Fatal(err)
	}
	b.do(t, chromedp.EmulateViewport(width, 900),
		send(emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}),
		chromedp.Navigate((&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()))
}

// want waits for an expression to be true.
func (b *browser) want(t *testing.T, what, expression string) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression))
		if ok {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Errorf("want %s (%v)", what, err)
			return
		}
	}
}

// On each chart the first or the last line must have left pixels of its own colour.
const allDrawn = `charts.length > 0 && charts.length === document.querySelectorAll("figure").length && charts.every(u => {
	const last = u.series.at(-1).stroke().match(/\w\w/g).map(h => parseInt(h, 16)), first = u.series[1].stroke().match(/\w\w/g).map(h => parseInt(h, 16));
	const pixels = u.ctx.getImageData(u.bbox.left, u.bbox.top, u.bbox.width, u.bbox.height).data;
	let n = 0;
	for (let i = 0; i < pixels.length; i += 4) n += [first, last].some(c => Math.abs(c[0] - pixels[i]) + Math.abs(c[1] - pixels[i+1]) + Math.abs(c[2] - pixels[i+2]) < 20);
	return n > 30;
})`

func TestInABrowser(t *testing.T) {
	b, run := newBrowser(t), rendered(t, Report, incident(hostile, time.Minute))
	hour := rendered(t, Report, incident(hostile, time.Hour))
	if len(hour) > 1e6 {
		t.Errorf("the page of an hour has %d bytes", len(hour))
	}
	for _, c := range []struct {
		name, page, scheme string
		width              int64
	}{
		{"phone", run, "dark", 360},
		{"hour", hour, "light", 1200},
		{"capacity", rendered(t, Capacity, search(hostile)), "light", 360},
		{"exploration", rendered(t, Exploration, exploration(hostile)), "light", 360},
		{"comparison", rendered(t, Comparison, comparison(hostile)), "dark", 1200},
	} {
		t.Run(c.name, func(t *testing.T) {
			b.open(t, c.page, c.width, c.scheme)
			if c.name != "exploration" { // which has none
				b.want(t, "every chart drawn", allDrawn)
			}
			b.want(t, "hostile names as text", `!window.pwned && !document.images.length && document.scripts.length === 2 &&
				document.querySelector("h1").innerText.includes("<img src=") && !document.title.includes("\u202e")`)
			b.want(t, "no sideways scrolling", `document.documentElement.scrollWidth <= innerWidth`)
			if c.name == "capacity" {
				b.want(t, "every cell on the screen", `[...document.querySelectorAll("td")].every(td => td.getBoundingClientRect().right <= innerWidth)`)
			}
			b.want(t, "a "+c.scheme+" page", fmt.Sprint(`(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128) === `, c.scheme == "dark"))
		})
	}

	t.Run("one cursor and one zoom", func(t *testing.T) {
		b.open(t, run, 1200, "light")
		at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]float64](`charts[0].over.scrollIntoView({block: "center"});
			{ const box = charts[0].over.getBoundingClientRect(); [box.x + box.width * 20.5 / 60, box.x + box.width / 2, box.y + 40] }`))
		if err != nil {
			t.Fatal(err)
		}
		b.do(t, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[2]))
		b.want(t, "figures at the cursor on another chart", `charts[2].root.innerText.includes("db_demand): 900/s")`)
		b.do(t, chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, at[0], at[2], chromedp.ButtonLeft, chromedp.ClickCount(1)),
			chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[1], at[2], chromedp.ButtonLeft),
			chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, at[1], at[2], chromedp.ButtonLeft, chromedp.ClickCount(1)))
		b.want(t, "all charts zoomed", `charts.every(u => Math.abs(u.scales.x.min - 20.5) < 0.5 && Math.abs(u.scales.x.max - 30) < 0.5)`)
		b.want(t, "the zoom reset", `document.getElementById("reset").click(); charts.every(u => u.scales.x.min === 0 && u.scales.x.max === 60)`)
	})

	t.Run("zoom by touch", func(t *testing.T) {
		b.want(t, "all charts zoomed", `{
			const over = charts[0].over, box = over.getBoundingClientRect();
			for (const [type, share] of [["pointerdown", 0.25], ["pointermove", 0.4], ["pointerup", 0.5]]) {
				over.dispatchEvent(new PointerEvent(type, {pointerType: "touch", clientX: box.x + box.width * share}));
			}
			charts.every(u => u.scales.x.min > 14 && u.scales.x.max < 31) }`)
	})

	t.Run("without scripts", func(t *testing.T) {
		b.do(t, send(emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
		b.open(t, run, 360, "light")
		b.want(t, "the verdict and the tables", `!document.querySelector("canvas") && ["✗ FAIL", "900/s", "last stale read", "p99.9", "need JavaScript"].every(s => document.body.innerText.includes(s))`)
	})

	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.troubles) > 0 || b.pages != 7 {
		t.Errorf("the browser asked for %d pages, want 7, and had these troubles: %q", b.pages, b.troubles)
	}
}
