package report

import (
	"io"

	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/run/live"
)

// Terminal is View.Terminal.
func Terminal(w io.Writer, run Run, style Style) error { return NewView(run).Terminal(w, style) }

// Markdown is View.Markdown.
func Markdown(w io.Writer, run Run) error { return NewView(run).Markdown(w) }

// JUnit is View.JUnit.
func JUnit(w io.Writer, run Run) error { return NewView(run).JUnit(w) }

// Summary is View.Summary.
func Summary(w io.Writer, run Run) error { return NewView(run).Summary(w) }

// NotUndone is View.NotUndone.
func (r Run) NotUndone() bool { return NewView(r).NotUndone() }

// These have moved.
type (
	Progress = live.Progress
	Section  = facts.Section
	Fact     = facts.Fact
)
