package main

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

func TestAStuckReaderHoldsNothingUp(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	o := &nonBlockingWriter{to: writer}
	line := []byte(strings.Repeat("x", 1023) + "\n")
	for range 4 * maxBacklog / len(line) {
		if _, err := o.Write(line); err != nil {
			t.Fatal(err)
		}
	}
	go func() { writer.CloseWithError(o.drain(time.Now().Add(time.Minute))) }()
	got, err := io.ReadAll(reader)
	if err != nil || len(got) < maxBacklog || len(got) > 2*maxBacklog || len(got)%len(line) != 0 {
		t.Errorf("the reader got %d bytes in the end, and %v", len(got), err)
	}
	_, _ = o.Write(line) // on a busy machine only drain has the error
	if err := o.drain(time.Now().Add(time.Minute)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a closed output gave %v", err)
	}
}
