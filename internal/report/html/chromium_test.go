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
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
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
		if !strings.HasPrefix(e.Request.URL, "file:") || !strings.HasSuffix(e.Request.URL, "/report.html") {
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

// screen is how a page is looked at. A narrow one is a phone's, and has no mouse.
type screen struct {
	narrow, dark, noScripts, print bool
}

func (b *browser) use(t *testing.T, s screen) {
	t.Helper()
	viewport, scheme, media := chromedp.EmulateViewport(1280, 800), "light", "screen"
	if s.narrow {
		viewport = chromedp.EmulateViewport(390, 800, chromedp.EmulateTouch)
	}
	if s.dark {
		scheme = "dark"
	}
	if s.print {
		media = "print"
	}
	b.do(t, viewport, send(emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))
}

func (b *browser) open(t *testing.T, page string, s screen) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.html")
	err := os.WriteFile(path, []byte(page), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	b.use(t, s)
	b.do(t, send(emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: s.noScripts}),
		send(emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}),
		chromedp.Navigate((&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()))
	evaluate[bool](t, b, pageHelpers)
}

// pageHelpers are for the tests' expressions.
const pageHelpers = `
	var one = selector => document.querySelector(selector);
	var all = selector => [...document.querySelectorAll(selector)];
	var titled = title => charts.find(chart => chart.data.title === title);
	var near = (a, b) => Math.abs(a - b) < 0.3;
	var zoomedTo = (from, to) => charts.every(({u}) => near(u.scales.x.min, from) && near(u.scales.x.max, to));
	var onScreen = element => {
		const box = element.getBoundingClientRect();
		return element.checkVisibility({visibilityProperty: true}) &&
			box.top >= 0 && box.bottom <= innerHeight && box.left >= 0 && box.right <= innerWidth;
	};
	true`

func evaluate[T any](t *testing.T, b *browser, expression string) T {
	t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// want waits for an expression to be true.
func (b *browser) want(t *testing.T, what, expression string) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); !evaluate[bool](t, b, expression); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("want %s: %s", what, expression)
		}
	}
}

type pixel struct{ X, Y float64 }

// centreOf scrolls an element into view. The expression gives the element.
func (b *browser) centreOf(t *testing.T, element string) pixel {
	t.Helper()
	return evaluate[pixel](t, b, `(element => {
		element.scrollIntoView({block: "center"});
		const box = element.getClientRects()[0];
		return {X: box.x + box.width / 2, Y: box.y + box.height / 2};
	})(`+element+`)`)
}

// at is the place of a moment on a chart.
func (b *browser) at(t *testing.T, title string, x float64) pixel {
	t.Helper()
	chart := fmt.Sprintf("titled(%q)", title)
	place := b.centreOf(t, chart+".u.over")
	place.X = evaluate[float64](t, b, fmt.Sprintf("%s.u.over.getBoundingClientRect().x + %[1]s.u.valToPos(%v, 'x')", chart, x))
	return place
}

func (b *browser) hover(t *testing.T, p pixel) {
	t.Helper()
	b.do(t, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, p.X, p.Y))
}

func (b *browser) click(t *testing.T, element string) {
	t.Helper()
	p := b.centreOf(t, element)
	b.do(t, chromedp.MouseClickXY(p.X, p.Y))
}

func (b *browser) drag(t *testing.T, from, to pixel) {
	t.Helper()
	b.do(t, chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, from.X, from.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, to.X, to.Y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, to.X, to.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// touch puts a finger down on the first place, moves it over the rest, and lifts it.
func (b *browser) touch(t *testing.T, places ...pixel) {
	t.Helper()
	// The events say when they happened, so that a stall does not turn a tap into a long press.
	began := time.Now()
	event := func(kind input.DispatchTouchEventType, points ...*input.TouchPoint) {
		began = began.Add(10 * time.Millisecond)
		b.do(t, send(input.DispatchTouchEvent, input.DispatchTouchEventParams{
			Type: kind, TouchPoints: append([]*input.TouchPoint{}, points...), Timestamp: input.TimeSinceEpoch(float64(began.UnixMilli()) / 1000),
		}))
	}
	event(input.DispatchTouchEventTypeTouchStart, &input.TouchPoint{X: places[0].X, Y: places[0].Y})
	for _, p := range places[1:] {
		event(input.DispatchTouchEventTypeTouchMove, &input.TouchPoint{X: p.X, Y: p.Y})
	}
	event(input.DispatchTouchEventTypeTouchEnd)
}

// tabTo presses Tab until the element has the focus.
func (b *browser) tabTo(t *testing.T, element string) {
	t.Helper()
	for range 100 {
		b.do(t, chromedp.KeyEvent("\t"))
		if evaluate[bool](t, b, "document.activeElement === "+element) {
			return
		}
	}
	t.Fatalf("Tab does not lead to %s", element)
}
