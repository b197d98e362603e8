package logs

import (
	"bytes"
	"slices"
	"strings"
)

// standardColumns begin a standard log, and are assumed where grep has removed the header.
const standardColumns = "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status " +
	"cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header"

// cloudFront reads tab-separated rows by the latest #Fields line.
type cloudFront struct {
	// Column numbers, or -1.
	date, clock, epoch, method, host, stem, query, status int

	needed int // a row with fewer cells was cut short
	cells  [][]byte
	joined []byte
}

func newCloudFrontParser(Fields) parser {
	c := &cloudFront{}
	c.setColumns(standardColumns)
	return c.parse
}

func (c *cloudFront) setColumns(header string) {
	names := strings.Fields(strings.ToLower(header))
	column := func(choices ...string) int {
		for _, name := range choices {
			if i := slices.Index(names, name); i >= 0 {
				return i
			}
		}
		return -1
	}
	c.date, c.clock, c.epoch = column("date"), column("time"), column("timestamp(ms)", "timestamp")
	c.method, c.status = column("cs-method"), column("sc-status")
	c.stem, c.query = column("cs-uri-stem"), column("cs-uri-query")
	c.host = column("x-host-header", "cs(host)", "cs-host")
	c.needed = len(names)
}

func (c *cloudFront) cell(column int) []byte {
	if column < 0 || string(c.cells[column]) == "-" {
		return nil
	}
	return c.cells[column]
}

func (c *cloudFront) parse(line []byte, r *record) reason {
	if line[0] == '#' {
		if label, header, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(label, []byte("#Fields")) {
			c.setColumns(string(header))
		}
		return blank
	}
	c.cells = c.cells[:0]
	for more := true; more && len(c.cells) < c.needed; {
		var cell []byte
		cell, line, more = bytes.Cut(line, []byte("\t"))
		c.cells = append(c.cells, bytes.TrimSpace(cell))
	}
	if len(c.cells) < c.needed || c.stem < 0 {
		return unreadable
	}
	r.stamp, r.timed = parseEpoch(c.cell(c.epoch), 0)
	if !r.timed {
		c.joined = append(append(append(c.joined[:0], c.cell(c.date)...), ' '), c.cell(c.clock)...)
		r.stamp, r.timed = parseDate(c.joined)
		if !r.timed {
			return badTime
		}
	}
	if c.method < 0 {
		return noMethod
	}
	if status := c.cell(c.status); len(status) > 0 {
		r.status = parseStatus(status)
		if r.status < 0 {
			return unreadable
		}
	}
	r.host = c.cell(c.host)
	r.buffer = appendAsSent(r.buffer, c.cell(c.stem))
	if query := c.cell(c.query); len(query) > 0 && bytes.IndexByte(r.buffer, '?') < 0 {
		r.buffer = appendAsSent(append(r.buffer, '?'), query)
	}
	return r.setRequest(c.cell(c.method), r.buffer)
}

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
