package h2

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// Entries of the static table (RFC 7541, appendix A), and the bit that stands for a whole entry.
const (
	authorityName = 1
	methodGet     = 2
	pathName      = 4
	schemeHTTP    = 6
	schemeHTTPS   = 7
	indexed       = 0x80
)

// emptyTable begins a header block with the news that the sender's dynamic table has no room.
const emptyTable = 0x20

// SetRequest takes a request in the form of HTTP/1.1: head has its first line and its headers, with
// a Host among them. The body must stay as it is until Release.
//
// Fields are sent as plain text, and enter no table. That costs the least CPU, and a
// block that depends on no other can be made without a lock, and sent on any connection.
func (s *Stream) SetRequest(head, body []byte, secure bool) {
	line, headers := cutLine(head)
	method, rest, _ := bytes.Cut(line, []byte(" "))
	path, _, _ := bytes.Cut(rest, []byte(" "))
	out := s.block[:0]
	if string(method) == http.MethodGet {
		out = append(out, indexed|methodGet)
	} else {
		out = appendString(append(out, methodGet), method) // only the entry's name is meant
	}
	if secure {
		out = append(out, indexed|schemeHTTPS)
	} else {
		out = append(out, indexed|schemeHTTP)
	}
	out = appendString(append(out, authorityName), hostIn(headers))
	out = appendString(append(out, pathName), path)
	for len(headers) > 0 {
		var name, value []byte
		name, value, headers = cutField(headers)
		out = appendField(out, name, value)
	}
	s.block, s.body, s.isHead = out, body, string(method) == http.MethodHead
}

func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexByte(text, '\r')
	if end < 0 {
		return text, nil
	}
	return text[:end], text[min(end+len("\r\n"), len(text)):]
}

// cutField returns no name for the empty line that ends the headers.
func cutField(headers []byte) (name, value, rest []byte) {
	line, rest := cutLine(headers)
	colon := bytes.IndexByte(line, ':')
	if colon < 0 {
		return nil, nil, rest
	}
	return line[:colon], trimBlanks(line[colon+1:]), rest
}

func hostIn(headers []byte) []byte {
	for len(headers) > 0 {
		name, value, rest := cutField(headers)
		if len(name) == len("host") && strings.EqualFold(nocopy.String(name), "host") {
			return value
		}
		headers = rest
	}
	return nil
}

// appendField leaves out what only HTTP/1.1 has (RFC 9113, section 8.2.2).
func appendField(out, name, value []byte) []byte {
	start := len(out)
	out = appendString(append(out, 0), name)
	lower := out[len(out)-len(name):]
	for i, letter := range lower {
		if 'A' <= letter && letter <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	switch string(lower) {
	case "", "host", "connection", "proxy-connection", "keep-alive", "transfer-encoding", "upgrade":
		return out[:start]
	case "te":
		if string(value) != "trailers" {
			return out[:start]
		}
	}
	return appendString(out, value)
}

// appendString puts the length first: in seven bits, or else what exceeds those as a varint (RFC 7541, section 5.1).
func appendString(out, text []byte) []byte {
	const full = 0x7f
	if len(text) < full {
		out = append(out, byte(len(text)))
	} else {
		out = binary.AppendUvarint(append(out, full), uint64(len(text)-full))
	}
	return append(out, text...)
}
