package logs

import (
	"bytes"
	"slices"
	"strings"
)

// cloudFrontColumns begin its standard log, and are assumed where grep has removed the header.
const cloudFrontColumns = "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status " +
	"cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header"

// w3c reads the rows of a W3C extended log by its latest #Fields line.
type w3c struct {
	// Column numbers, or -1.
	date, clock, epoch, method, host, stem, query, status int
	// cloudFront and iis each have their own way to write a path.
	cloudFront, iis bool
	// foreign is set by a directive that CloudFront does not write.
	foreign bool
	// day is from the #Date line, for rows without one.
	day []byte

	needed int // a row with fewer cells was cut short
	cells  [][]byte
	joined []byte
}

func newW3CParser(*settings) parser {
	w := &w3c{}
	w.setColumns("")
	return w.parse
}

func newCloudFrontParser(*settings) parser {
	w := &w3c{cloudFront: true}
	w.setColumns(cloudFrontColumns)
	return w.parse
}

func (w *w3c) setColumns(header string) {
	names := strings.Fields(strings.ToLower(header))
	column := func(choices ...string) int {
		for _, name := range choices {
			if i := slices.Index(names, name); i >= 0 {
				return i
			}
		}
		return -1
	}
	w.date, w.clock, w.epoch = column("date", "date-local"), column("time", "time-local"), column("timestamp(ms)", "timestamp")
	w.method, w.status = column("cs-method"), column("sc-status")
	w.stem, w.query = column("cs-uri-stem"), column("cs-uri-query")
	if !w.cloudFront {
		w.stem = column("cs-uri", "cs-uri-stem", "cs-uri-path")
	}
	w.host = column("x-host-header", "cs(host)", "cs-host")
	w.needed = len(names)
}

func (w *w3c) takeDirective(line []byte) {
	label, text, _ := bytes.Cut(bytes.ToLower(line), []byte(":"))
	switch string(label) {
	case "#fields":
		w.setColumns(string(text))
	case "#software":
		w.foreign, w.iis = true, bytes.Contains(text, []byte("internet information"))
	case "#date", "#start-date":
		w.foreign = true
		w.day, _, _ = bytes.Cut(bytes.TrimSpace(text), []byte(" "))
	}
}

// split parts a row at its tabs or, if it has none, at spaces outside quotes.
func (w *w3c) split(line []byte) {
	w.cells = w.cells[:0]
	tabbed := w.cloudFront || bytes.IndexByte(line, '\t') >= 0
	for more := true; more && len(w.cells) < w.needed; {
		var cell []byte
		if tabbed {
			cell, line, more = bytes.Cut(line, []byte("\t"))
		} else {
			cell, line = cutSpaced(line)
			more = len(line) > 0
		}
		w.cells = append(w.cells, bytes.TrimSpace(cell))
	}
}

// cutSpaced takes the first cell of a row. A quoted one ends at a quote that is neither doubled nor after a backslash.
func cutSpaced(line []byte) (cell, rest []byte) {
	for at := 1; line[0] == '"' && at < len(line); at++ {
		if line[at] == '"' && line[at-1] != '\\' {
			at++
			if at == len(line) || line[at] == ' ' {
				return line[:at], bytes.TrimLeft(line[at:], " ")
			}
		}
	}
	cell, rest, _ = bytes.Cut(line, []byte(" "))
	return cell, bytes.TrimLeft(rest, " ")
}

func (w *w3c) cell(column int) []byte {
	if column < 0 {
		return nil
	}
	cell := w.cells[column]
	if len(cell) > 1 && cell[0] == '"' && cell[len(cell)-1] == '"' {
		cell = bytes.ReplaceAll(cell[1:len(cell)-1], []byte(`""`), []byte(`"`))
	}
	if string(cell) == "-" {
		return nil
	}
	return cell
}

func (w *w3c) time() (stamp, bool) {
	logged, timed := parseEpoch(w.cell(w.epoch), 0)
	if timed {
		return logged, true
	}
	day := w.cell(w.date)
	if w.date < 0 {
		day = w.day
	}
	w.joined = append(append(append(w.joined[:0], day...), ' '), w.cell(w.clock)...)
	return parseDate(w.joined)
}

func (w *w3c) parse(line []byte, r *record) reason {
	if line[0] == '#' {
		w.takeDirective(line)
		return blank
	}
	w.split(line)
	if len(w.cells) < w.needed || w.stem < 0 || w.cloudFront && w.foreign {
		return unreadable
	}
	r.stamp, r.timed = w.time()
	switch {
	case !r.timed:
		return badTime
	case w.method < 0:
		return noMethod
	}
	if status := w.cell(w.status); len(status) > 0 {
		r.status = parseStatus(status)
		if r.status < 0 {
			return unreadable
		}
	}
	r.host = w.cell(w.host)
	r.buffer = append(r.buffer, w.cell(w.stem)...)
	if w.iis {
		// IIS logs the path decoded, with + for a space. By default it refuses a path that really has a +.
		r.buffer = append(r.buffer[:0], iisPath.Replace(string(r.buffer))...)
	}
	query := bytes.TrimPrefix(w.cell(w.query), []byte("?"))
	if len(query) > 0 && bytes.IndexByte(r.buffer, '?') < 0 {
		r.buffer = append(append(r.buffer, '?'), query...)
	}
	if w.cloudFront {
		r.buffer = appendAsSent(r.buffer[:0], r.buffer) // it never writes ahead of where it reads
	}
	return r.setRequest(w.cell(w.method), r.buffer)
}

var iisPath = strings.NewReplacer("+", "%20", "#", "%23")

// encodedByCloudFront are the characters that it encodes and that a request line may hold as they are.
const encodedByCloudFront = "<>\"{}|\\^~[]`'"

// appendAsSent undoes CloudFront's encoding, by which a client's [ is logged as %5B, and its %5B as %255B.
func appendAsSent(dst, text []byte) []byte {
	for {
		before, after, found := bytes.Cut(text, []byte("%"))
		dst, text = append(dst, before...), after
		if !found {
			return dst
		}
		c, encoded := hexByte(after)
		if encoded && c == '%' {
			_, encoded = hexByte(after[2:])
		} else {
			encoded = encoded && strings.IndexByte(encodedByCloudFront, c) >= 0
		}
		if encoded {
			dst, text = append(dst, c), after[2:]
		} else {
			dst = append(dst, '%')
		}
	}
}
