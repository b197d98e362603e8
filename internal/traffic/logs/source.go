package logs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	// checkEvery is how many lines pass between checks that a file is readable.
	checkEvery = 1000
	// maxBadRun catches a file that turns unreadable after a long good start.
	maxBadRun = 10_000
	// strayLines is how much plain text a JSON log may hold before that counts against it.
	strayLines = 1000
	// maxPreamble is how many lines a JSON log may have before its first request.
	maxPreamble = 100_000
)

// source is one log file.
type source struct {
	name   string
	index  int
	size   int64
	pipe   bool    // it can be read only once
	format *format // nil for a file without content
	// mark is how far in time the file has been read; before it is opened, its first time.
	mark int64

	file   *textFile // nil while closed
	reader *lineReader
	progress
}

// progress is what one pass over a file has seen.
type progress struct {
	lines, blanks, understood, stray int64
	bad, badRun, firstBad            int64
	firstReason                      reason
	// line is where in the file the latest of lines is.
	line, lastTime int64
}

// probe finds the file's format and first time, and closes it again unless it is a pipe.
func (s *source) probe(set *settings) (err error) {
	s.file, err = openText(s.name, set)
	if err != nil {
		return err
	}
	if err := s.chooseFormat(set); err != nil || s.format == nil {
		s.close()
		return err
	}
	s.reader = s.format.newReader(set)
	if s.pipe {
		return nil
	}
	defer s.close()
	var r record
	first := int64(math.MaxInt64)
	for s.lines < checkEvery {
		if _, err = s.next(&r); err != nil {
			break
		}
		if r.timed {
			first = min(first, r.nanos)
		}
	}
	s.mark = first
	if first == math.MaxInt64 {
		s.mark = 0
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

var jsonBelow = regexp.MustCompile(`\n[\[{]\r?\n`)

func (s *source) chooseFormat(set *settings) error {
	head, all := s.file.head()
	const tarMagicAt = 257
	if len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")) && bytes.IndexByte(head[:tarMagicAt], 0) >= 0 {
		return fmt.Errorf("%s is a tar archive; unpack it and name the logs inside", s.name)
	}
	raw, readErr := s.file.text.Peek(maxLine)
	if text := bytes.TrimSpace(raw); bytes.IndexByte(text, '\r') >= 0 && !bytes.ContainsAny(text, "\n\x00") {
		return fmt.Errorf("%s:1: its lines end in a carriage return alone; save it with LF or CRLF", s.name)
	}
	s.format = set.format
	if s.format != nil {
		return nil
	}
	var empty bool
	s.format, empty = recognise(head, set)
	if s.format != nil || empty && all {
		return nil
	}
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return damaged(s.name, int64(bytes.Count(head, []byte("\n"))), readErr)
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return fmt.Errorf("%s is not text, gzip or zstd; unpack it, or save it as UTF-8", s.name)
	}
	if jsonBelow.Match(head) {
		return fmt.Errorf("%s:1: there is text before its JSON; remove that", s.name)
	}
	if bytes.Contains(head, []byte("<urlset")) {
		return fmt.Errorf("%s is a sitemap; give it as the file of keys, with path: \"${id}\" on the route", s.name)
	}
	return fmt.Errorf("%s:1: the log's format is not recognised; if it is one of %s, name it as the format",
		s.name, strings.Join(Formats()[1:], ", "))
}

func (s *source) open(set *settings) (err error) {
	s.progress, s.reader = progress{lastTime: s.mark}, s.format.newReader(set)
	s.file, err = openText(s.name, set)
	return err
}

func (s *source) close() {
	if s.file != nil {
		s.file.close()
		s.file, s.reader = nil, nil
	}
}

// next parses one line. It gives io.EOF at the end of a file that was readable.
func (s *source) next(r *record) (reason, error) {
	line, long, err := s.file.line()
	if errors.Is(err, io.EOF) {
		return blank, cmp.Or(s.check(true), io.EOF)
	} else if err != nil {
		return blank, damaged(s.name, s.line, err)
	}
	s.lines, s.line = s.lines+1, s.file.number
	r.reset()
	why := longLine
	if !long {
		why, _ = s.reader.read(line, r)
	}
	s.count(why)
	if r.timed {
		// Two lines must agree, so that one wrong time far ahead does not flush the reorder window.
		s.mark, s.lastTime = min(s.lastTime, r.nanos), r.nanos
	}
	if s.lines%checkEvery == 0 {
		return why, s.check(false)
	}
	return why, nil
}

func (s *source) count(why reason) {
	if why.understood() {
		s.understood, s.badRun = s.understood+1, 0
		return
	}
	switch why {
	case blank:
		s.blanks++
		return
	case notRequest:
		return
	case notJSON:
		s.stray++
		if s.stray <= strayLines {
			return
		}
	case longLine:
		if s.format == monitorFormat { // large values are logged in full
			return
		}
	}
	if s.bad == 0 {
		s.firstBad, s.firstReason = s.line, why
	}
	s.bad++
	s.badRun++
}

// check refuses a file that is mostly unreadable. It quotes no line, since a line may hold secrets.
func (s *source) check(atEnd bool) error {
	remedy := "name the right format, or remove the other lines"
	if s.format == jsonFormat {
		remedy = "name the keys of time, method and path under fields, and time_format if the time is unusual"
	}
	counted := s.lines - s.blanks
	switch {
	case s.bad*2 > counted && (atEnd || counted >= checkEvery/2):
		return fmt.Errorf("%s:%d: %s of %s lines cannot be read as %s, starting here (%s); %s",
			s.name, s.firstBad, units.Count(s.bad), units.Count(counted), s.format.name, s.firstReason, remedy)
	case s.badRun >= maxBadRun:
		return fmt.Errorf("%s:%d: %s lines up to here cannot be read as %s; %s",
			s.name, s.line, units.Count(s.badRun), s.format.name, remedy)
	case s.format == jsonFormat && s.understood == 0 && counted >= maxPreamble:
		return fmt.Errorf("%s:1: none of the first %s lines is a request; %s", s.name, units.Count(counted), remedy)
	}
	return nil
}

// sourceHeap has on top the file that is furthest behind.
type sourceHeap []*source

func (h sourceHeap) Len() int      { return len(h) }
func (h sourceHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h sourceHeap) Less(i, j int) bool {
	return h[i].mark < h[j].mark || h[i].mark == h[j].mark && h[i].index < h[j].index
}
func (h *sourceHeap) Push(s any) { *h = append(*h, s.(*source)) }
func (h *sourceHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
