package main

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/compare"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/results"
)

// FuzzEditedRecording puts a number in the place of one of a saved run's, and renders the outcome in every way.
func FuzzEditedRecording(f *testing.F) {
	const dir = "testdata/format1/run"
	text, err := os.ReadFile(filepath.Join(dir, "recording.jsonl"))
	if err != nil {
		f.Fatal(err)
	}
	text = regexp.MustCompile(`,"crc32":\d+`).ReplaceAll(text, nil)
	numbers := regexp.MustCompile(`":(-?\d+)`).FindAllSubmatchIndex(text, -1)
	f.Add(uint(3), int64(math.MaxInt64))
	f.Add(uint(len(numbers)/2), int64(0))
	f.Fuzz(func(t *testing.T, which uint, number int64) {
		at := numbers[which%uint(len(numbers))]
		recording, err := results.Read(bytes.NewReader(slices.Concat(text[:at[2]], strconv.AppendInt(nil, number, 10), text[at[3]:])))
		if err != nil {
			return
		}
		bounds, err := profile.LoadBounds(filepath.Join(dir, "profile.yaml"), nil, recording.Plan)
		if err != nil {
			return
		}
		run := report.Run{Recording: recording, Judgement: assertions.Judge(recording, bounds.Assertions)}
		view := report.NewView(run)
		if err := errors.Join(view.Summary(io.Discard), view.JUnit(io.Discard), view.Markdown(io.Discard),
			html.Report(io.Discard, view), html.Comparison(io.Discard, compare.Compare(compare.Run{Run: run}, compare.Run{Run: run}, compare.Question{Margin: compare.Margin{Stated: true}, ExpectFixed: true}))); err != nil {
			t.Error(err)
		}
	})
}
