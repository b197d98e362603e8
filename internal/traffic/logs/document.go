package logs

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// listKeys are where exports keep their array of entries: HAR, Elasticsearch, CloudWatch, Azure and others.
var listKeys = []string{"entries", "hits", "events", "logEvents", "Records", "records", "value", "logs", "data", "items", "results"}

// document rewrites JSON that is not one entry to a line so that it is: an array of entries, an object that holds such
// an array, or indented objects one after another. It holds one entry at a time. A decoder from a library would hold
// each whole, with the response bodies of a HAR file, and would not tell its line.
type document struct {
	in *bufio.Reader
	// line is the file's current one, and starts has that of each entry which has not been taken yet.
	line   int64
	starts []int64

	// open has the bracket of each object and array that the reading is in.
	open []byte
	// list is len(open) within the array of entries, and 0 outside it. sawList is set if the outermost value had one.
	list    int
	sawList bool
	// har leaves out all but the plain fields of an entry, its request and its response.
	har bool

	inString, escaped bool
	// text is the start of the latest string, length its whole length, and outerKey the key of the outermost object's current field.
	text     []byte
	length   int
	outerKey string

	entry   []byte
	began   int64
	pending []byte
}

const maxNesting = 1000

var errMalformedJSON = errors.New("its brackets do not match, or are nested over 1,000 deep")

func newDocument(in *bufio.Reader) *document { return &document{in: in, line: 1} }

// isDocument reports whether a file that begins with head needs a document to read it.
func isDocument(head []byte) bool {
	head = bytes.TrimSpace(head)
	if len(head) < 2 {
		return false
	}
	next := bytes.TrimSpace(head[1:])[0]
	switch {
	case head[0] == '[':
		return next == '{' || next == '"' || next == ']'
	case head[0] != '{' || next != '"':
		return false
	}
	d := newDocument(nil)
	for _, c := range head {
		if d.take(c) != nil || len(d.open) == 0 {
			return false
		}
		if d.sawList {
			return true
		}
		if c == '\n' { // it is indented, unless it is a line that was cut short
			rest := head[bytes.IndexByte(head, '\n')+1:]
			return !bytes.HasPrefix(rest, []byte("{"))
		}
	}
	return false
}

func (d *document) Read(into []byte) (int, error) {
	for len(d.pending) == 0 {
		c, err := d.in.ReadByte()
		if errors.Is(err, io.EOF) && len(d.open) > 0 {
			err = io.ErrUnexpectedEOF
		}
		if err == nil {
			err = d.take(c)
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(into, d.pending)
	d.pending = d.pending[n:]
	return n, nil
}

// nextStart is the line on which the next entry began.
func (d *document) nextStart() int64 {
	start := d.starts[0]
	d.starts = d.starts[1:]
	return start
}

func (d *document) take(c byte) error {
	if c == '\n' {
		d.line++
	}
	if d.inString {
		d.takeInString(c)
		return nil
	}
	switch c {
	case ' ', '\t', '\r', '\n':
	case '{', '[':
		return d.enter(c)
	case '}', ']':
		return d.leave(c)
	case '"':
		d.inString, d.text, d.length = true, d.text[:0], 0
		d.keep(c)
	default:
		if c == ':' && len(d.open) == 1 {
			d.outerKey = string(d.text)
		}
		if len(d.open) > d.list {
			d.keep(c)
		}
	}
	return nil
}

func (d *document) takeInString(c byte) {
	const longestKey = 16
	ends := c == '"' && !d.escaped
	// A cut must not part a backslash from what it escapes.
	if ends || !d.har || d.length <= maxTarget+maxTarget/2 {
		d.keep(max(c, ' '))
		if c != '\\' || d.escaped {
			d.length++
		}
	}
	d.inString, d.escaped = !ends, c == '\\' && !d.escaped
	if ends && len(d.open) == d.list {
		d.emit()
	} else if !ends && len(d.text) < longestKey {
		d.text = append(d.text, c)
	}
}

func (d *document) enter(bracket byte) error {
	if len(d.open) == maxNesting {
		return errMalformedJSON
	}
	const deepestList = 3
	inObjects := len(d.open) < deepestList && bytes.IndexByte(d.open, '[') < 0
	if bracket == '[' && inObjects && (len(d.open) == 0 || slices.Contains(listKeys, string(d.text)) && !d.showsRead()) {
		d.har = len(d.open) == 2 && d.outerKey == "log"
		d.open = append(d.open, bracket)
		d.list, d.sawList, d.entry = len(d.open), true, d.entry[:0]
		return nil
	}
	d.keep(bracket)
	d.open = append(d.open, bracket)
	return nil
}

// showsRead reports whether the object so far is itself an entry, whose arrays are then its own.
func (d *document) showsRead() bool {
	return bytes.Contains(d.entry, []byte(`:"GET`)) || bytes.Contains(d.entry, []byte(`:"HEAD`))
}

func (d *document) leave(bracket byte) error {
	const toOpening = '}' - '{' // and from ] to [
	if len(d.open) == 0 || d.open[len(d.open)-1] != bracket-toOpening {
		return errMalformedJSON
	}
	d.open = d.open[:len(d.open)-1]
	if len(d.open) < d.list {
		d.list, d.har = 0, false
	} else {
		d.keep(bracket)
		if len(d.open) == d.list {
			d.emit()
		}
	}
	d.sawList = d.sawList && len(d.open) > 0
	return nil
}

// keep adds to the entry, up to just past the length at which a line is skipped.
func (d *document) keep(c byte) {
	const harDepth = 2
	if d.sawList && d.list == 0 || d.har && len(d.open) > d.list+harDepth || len(d.entry) > maxLine {
		return
	}
	if len(d.entry) == 0 {
		d.began = d.line
	}
	d.entry = append(d.entry, c)
}

func (d *document) emit() {
	if len(d.entry) > 0 {
		d.entry = append(d.entry, '\n')
		d.pending, d.entry, d.starts = d.entry, d.entry[:0], append(d.starts, d.began)
	}
}
