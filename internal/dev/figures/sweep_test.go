//go:build !race

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

func TestSweepQuickRowsMatchThePublishedFigures(t *testing.T) {
	slow.Skip(t)
	page, err := os.ReadFile("../../../docs/project/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rows {
		if !strings.Contains(string(page), "\n| "+r.name+" |") {
			t.Errorf("the table lacks a row; run scripts/figures -write docs/project/performance.md %s", r.name)
		}
		if r.slow {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			figures, err := r.measure()
			if err != nil || len(figures) == 0 {
				t.Fatalf("got %d figures: %v", len(figures), err)
			}
			if err := check(figures); err != nil {
				t.Error(err)
			}
		})
	}
}
