package main

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

func TestAStuckReaderHoldsNothingUp(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	o := &outlet{to: writer}
	line := []byte(strings.Repeat("x", 1023) + "\n")
	for range 4 * mostBacklog / len(line) {
		if _, err := o.Write(line); err != nil {
			t.Fatal(err)
		}
	}
	go func() { writer.CloseWithError(o.drain(time.Now().Add(time.Minute))) }()
	got, err := io.ReadAll(reader)
	if err != nil || len(got) < mostBacklog || len(got) > 2*mostBacklog || len(got)%len(line) != 0 {
		t.Errorf("the reader got %d bytes in the end, and %v", len(got), err)
	}
	_, _ = o.Write(line) // on a busy machine only drain has the error
	if err := o.drain(time.Now().Add(time.Minute)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a closed output gave %v", err)
	}
}

func TestTrialsGiveEachWarningOnce(t *testing.T) {
	p, err := profile.Load("flash-sale", profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var said bytes.Buffer
	live, warned := report.NewLive(&said, false, report.Style{}), map[string]bool{}
	announce(live, p, &engine.PreparedRun{Warnings: []string{"old"}}, warned)
	announce(live, p, &engine.PreparedRun{Warnings: []string{"old", "new"}}, warned)
	if text := said.String(); strings.Count(text, "warning: old") != 1 || strings.Count(text, "warning: new") != 1 {
		t.Error(text)
	}
}
