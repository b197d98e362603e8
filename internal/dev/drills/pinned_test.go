//go:build !race

package drills_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/results"
)

var update = flag.Bool("update", false, "rewrite the pinned outputs")

// A seed has one history in virtual time, so any change in what a run does or reports shows here.
// When the change is meant, run the test with -update and read the diff.
func TestSweepPinnedOutputs(t *testing.T) {
	slow.Skip(t)
	for _, name := range builtin.Names() {
		for variant, naive := range map[string]bool{"defended": false, "naive": true} {
			t.Run(name+"-"+variant, func(t *testing.T) {
				t.Parallel()
				p, file := record(t, name, profile.Options{Seed: new(uint64(1)), Naive: naive})
				got := outputs(t, p, file)
				path := filepath.Join("testdata", runtime.GOARCH, name+"-"+variant+".txt")
				if *update {
					check(t, os.MkdirAll(filepath.Dir(path), 0o755))
					check(t, os.WriteFile(path, got, 0o644))
				}
				want, err := os.ReadFile(path)
				if os.IsNotExist(err) && runtime.GOARCH != "amd64" {
					t.Skip("other processors round differently, and this one has no pinned outputs; make them with -update")
				}
				check(t, err)
				if !bytes.Equal(got, want) {
					t.Errorf("%s has changed; run the test with -update to see how", path)
				}
			})
		}
	}
}

// outputs has the verdict and the summary in full, and a hash of the recording and of each other report.
func outputs(t *testing.T, p *profile.Profile, file []byte) []byte {
	recording, err := results.Stream(bytes.NewReader(file))
	check(t, err)
	view := report.NewView(report.Run{Recording: recording, Judgement: assertions.Judge(recording, p.Assertions)})
	wantOneScreen(t, view)
	var out, summary, markdown, junit, page bytes.Buffer
	check(t, view.Markdown(&markdown))
	check(t, view.JUnit(&junit))
	check(t, html.Report(&page, view))
	fmt.Fprintf(&out, "recording %x\nmarkdown  %x\njunit     %x\npage      %x\n\n",
		sha256.Sum256(file), sha256.Sum256(markdown.Bytes()), sha256.Sum256(junit.Bytes()), sha256.Sum256(page.Bytes()))
	check(t, view.Terminal(&out, report.Style{}))
	check(t, view.Summary(&summary))
	check(t, json.Compact(&out, summary.Bytes()))
	return append(out.Bytes(), '\n')
}

func wantOneScreen(t *testing.T, view *report.View) {
	for _, width := range []int{0, 80} {
		var text bytes.Buffer
		check(t, view.Terminal(&text, report.Style{Width: width}))
		if lines := bytes.Count(text.Bytes(), []byte("\n")); lines > 40 {
			t.Errorf("at a width of %d the verdict takes %d lines:\n%s", width, lines, &text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
