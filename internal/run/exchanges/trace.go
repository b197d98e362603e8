package exchanges

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/target"
)

// tracedBody is how much of each body a trace keeps. It shows all but cutMargin of that.
const tracedBody = 4<<10 + cutMargin

func cutForTrace(t target.Transcript) target.Transcript {
	cut := func(body []byte) []byte { return bytes.Clone(body[:min(len(body), tracedBody)]) }
	t.Sent.Body, t.Got.Body = cut(t.Sent.Body), cut(t.Got.Body)
	return t
}

// WriteTrace writes every request so far, in the order in which they ended. Lines begin with > if they were sent, and < if received.
func (l *Log) WriteTrace(w io.Writer) error {
	l.mu.Lock()
	traced, untraced := slices.Clone(l.traced), l.untraced
	l.mu.Unlock()
	m := newMasker(l.redact, traced...)
	for _, t := range traced {
		if _, err := io.WriteString(w, m.trace(t)); err != nil {
			return err
		}
	}
	if untraced == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "* and %s\n\n", units.Counted(untraced, "more request"))
	return err
}

func (m *masker) trace(t target.Transcript) string {
	m.private = t.Private
	var out strings.Builder
	add := func(sign, text string) {
		for line := range strings.Lines(text) {
			out.WriteString(strings.TrimRight(sign+" "+harmless(strings.TrimRight(line, "\r\n")), " ") + "\n")
		}
	}
	addBody := func(sign string, body []byte, masked string) {
		switch {
		case len(body) == 0:
		case isText(body):
			add(sign, "\n"+masked)
		default:
			add(sign, "\n"+notText)
		}
	}

	add("*", "target."+t.Route)
	add(">", t.Sent.Method+" "+m.address(t.Origin+t.Sent.Path))
	for line := range strings.Lines(t.Sent.Headers) {
		if name, value, isHeader := strings.Cut(strings.TrimSpace(line), ": "); isHeader {
			add(">", name+": "+m.header(name, value))
		}
	}
	addBody(">", t.Sent.Body, m.body(t.Sent.Body, tracedBody))
	add("<", m.outcome(t))
	if t.Leaked {
		add("<", withheld)
		return out.String() + "\n"
	}
	for _, name := range slices.Sorted(maps.Keys(t.Got.Header)) {
		for _, value := range t.Got.Header[name] {
			add("<", name+": "+m.header(name, value))
		}
	}
	addBody("<", t.Got.Body, m.replyBody(t, tracedBody))
	return out.String() + "\n"
}
