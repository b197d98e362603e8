package report

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/cachedrill/cachedrill/internal/run/live"
)

var erasure = regexp.MustCompile("\r\x1b\\[([0-9]*)A\x1b\\[J")

// screen returns what a terminal shows after the output.
func screen(output string) string {
	var shown []string
	erasures := erasure.FindAllStringSubmatch(output, -1)
	for i, text := range erasure.Split(output, -1) {
		for line := range strings.Lines(text) {
			shown = append(shown, line)
		}
		if i < len(erasures) {
			up, _ := strconv.Atoi(erasures[i][1])
			shown = shown[:len(shown)-max(up, 1)]
		}
	}
	return strings.Join(shown, "")
}

func play(view *Live) {
	view.Update(live.Progress{Elapsed: second, Duration: 40 * second})
	view.Say("lag is in force\x1b[2J")
	view.Update(live.Progress{
		Elapsed: 10 * second, Duration: 40 * second, Rate: 6012, HitRatio: new(0.981), DatabaseRate: new(159.0),
		P99: 23 * ms, Errors: 1200, Faults: []string{"lag", "shard\rb"},
	})
}

func TestLiveRedrawsInPlace(t *testing.T) {
	var out strings.Builder
	view := NewLive(&out, true, Style{Width: 80})
	play(view)
	wantGolden(t, "live-terminal.txt", screen(out.String()))

	view.Close()
	view.Update(live.Progress{})
	view.Say("done")
	if got := screen(out.String()); got != "lag is in force\\x1b[2J\ndone\n" {
		t.Errorf("after closing, the screen shows %q", got)
	}
}

func TestLiveNeverWraps(t *testing.T) {
	for width := 2; width < 90; width++ {
		var out strings.Builder
		play(NewLive(&out, true, Style{Width: width, Color: true}))
		_, view, _ := strings.Cut(screen(out.String()), "\n")
		for line := range strings.Lines(view) {
			if ansi.StringWidth(line) >= width {
				t.Errorf("fills %d columns: %q", width, line)
			}
		}
	}
}

func TestLiveWritesPlainLinesElsewhere(t *testing.T) {
	var out strings.Builder
	view := NewLive(&out, false, Style{Color: true})
	play(view)
	view.Close()
	wantGolden(t, "live-plain.txt", out.String())
}

func TestLiveThinsOutButShowsEveryFault(t *testing.T) {
	var out strings.Builder
	view := NewLive(&out, false, Style{})
	for elapsed := second; elapsed <= time.Hour; elapsed += second {
		p := live.Progress{Elapsed: elapsed - 3*ms, Duration: time.Hour}
		if elapsed == 100*second {
			p.Faults = []string{"blip"}
		}
		view.Update(p)
	}
	// The first second, each minute, and the fault's start and end.
	if lines := strings.Count(out.String(), "\n"); lines != 63 || strings.Count(out.String(), "blip") != 1 {
		t.Errorf("%d lines:\n%s", lines, &out)
	}
}

func TestLiveKeepsEveryMessageFromManyGoroutines(t *testing.T) {
	var out strings.Builder
	view := NewLive(&out, true, Style{})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 20 {
				view.Update(live.Progress{Elapsed: 2 * second, Duration: second})
				view.Say("hello")
			}
		})
	}
	group.Wait()
	view.Close()
	if got := screen(out.String()); got != strings.Repeat("hello\n", 160) {
		t.Errorf("the screen shows %q", got)
	}
}
