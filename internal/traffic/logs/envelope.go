package logs

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// envelopeKeys are where a log shipper's JSON keeps the line that it was given, or the object that it made of it:
// Docker, Fluent Bit, Vector, Logstash, journald, Google Cloud Logging, Loki, Elasticsearch and Splunk.
var envelopeKeys = []string{"log", "message", "MESSAGE", "@message", "textPayload", "jsonPayload", "line", "_source", "_raw", "result", "event", "body"}

// maxEnvelopes allows for a container's line within a shipper's entry within a search's result.
const maxEnvelopes = 5

// lineReader takes a file's lines out of their envelopes, and parses them.
type lineReader struct {
	format *format
	parse  parser
	// parts has the start of a line that a container runtime has split, for stdout and for stderr.
	parts [2][]byte
}

func (f *format) newReader(s *settings) *lineReader {
	return &lineReader{format: f, parse: f.newParser(s)}
}

// read also returns the innermost text that it came to.
func (l *lineReader) read(line []byte, r *record) (why reason, text []byte) {
	for envelopes := 0; ; envelopes++ {
		r.reset()
		line, why = l.unwrapRuntime(line)
		switch {
		case why != accepted:
			return why, nil
		case len(line) == 0:
			return blank, nil
		case bytes.IndexByte(line, '\r') >= 0: // or a file with such line ends would pass for its first line
			return unreadable, line
		case l.format == jsonFormat:
			// An entry may have a message of its own, so it is an envelope only if it is no request.
			why = l.parse(line, r)
			if why != notRequest && why != notJSON && why != noMethod {
				return why, line
			}
		}
		inner, wrapped := shipped(line)
		switch {
		case l.format != jsonFormat && (!wrapped || envelopes == maxEnvelopes):
			return l.parse(line, r), line
		case l.format == jsonFormat && (envelopes == maxEnvelopes || !bytes.Contains(inner, []byte("{"))):
			return why, line
		}
		line = inner
	}
}

// unwrapRuntime removes spaces, the byte order mark of a file that was joined on, and what Docker's json-file
// driver or a CRI runtime puts around a line. Both split long lines, and those are joined again.
func (l *lineReader) unwrapRuntime(line []byte) ([]byte, reason) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	text, stream, partial := cutCRI(line)
	if stream == nil && bytes.HasPrefix(line, []byte(`{"log":"`)) && bytes.Contains(line, []byte(`","stream":"std`)) {
		// Shippers write the same fields, but may have removed the line's end.
		const dockerPart = 16 << 10
		text, stream = []byte(gjson.GetBytes(line, "log").Str), []byte(gjson.GetBytes(line, "stream").Str)
		partial = len(text) >= dockerPart && text[len(text)-1] != '\n'
	}
	if stream == nil {
		return bytes.TrimSpace(line), accepted
	}
	earlier := &l.parts[0]
	if string(stream) == "stderr" {
		earlier = &l.parts[1]
	}
	if len(*earlier) <= maxLine {
		*earlier = append(*earlier, text...)
	}
	if partial {
		return nil, blank
	}
	text, *earlier = *earlier, (*earlier)[:0]
	if len(text) > maxLine {
		return nil, longLine
	}
	return bytes.TrimSpace(text), accepted
}

// cutCRI splits "2026-03-01T14:05:00.1Z stdout F text". The stream is nil for any other line.
func cutCRI(line []byte) (text, stream []byte, partial bool) {
	if len(line) <= len("2026-03-01T") || line[4] != '-' || line[10] != 'T' {
		return nil, nil, false
	}
	_, rest, _ := bytes.Cut(bytes.TrimRight(line, "\r\n"), []byte(" "))
	stream, rest, _ = bytes.Cut(rest, []byte(" "))
	tag, text, _ := bytes.Cut(rest, []byte(" "))
	if string(stream) != "stdout" && string(stream) != "stderr" || string(tag) != "F" && string(tag) != "P" {
		return nil, nil, false
	}
	return text, stream, tag[0] == 'P'
}

// shipped returns what a line of JSON has as its content, if it is an envelope or a string.
func shipped(line []byte) (inner []byte, wrapped bool) {
	quote, last := bytes.IndexByte(line, '"'), line[len(line)-1]
	if quote == 0 && last == '"' && gjson.ValidBytes(line) {
		return []byte(gjson.ParseBytes(line).Str), true
	}
	if quote < 1 || last != '}' {
		return nil, false
	}
	// Fluentd writes a time and a tag first.
	start := bytes.LastIndexByte(line[:quote], '{')
	if start < 0 {
		return nil, false
	}
	object := string(line[start:])
	// Text comes first: Filebeat has the line in message, and where it was found in an object called log.
	for _, wanted := range []gjson.Type{gjson.String, gjson.JSON} {
		for _, key := range envelopeKeys {
			found := gjson.Get(object, gjson.Escape(key))
			if found.Type == wanted && len(found.String()) > 0 {
				return []byte(found.String()), true
			}
		}
	}
	return nil, false
}
