package logs

import "bytes"

// parseCombined reads the combined and common formats of nginx and Apache:
//
//	[vhost] client ident user [time] "request" status ...
//
// It looks at nothing after the status, so extra fields and unclosed quotes there do no harm.
func parseCombined(line []byte, r *record) reason {
	before, rest, found := r.setBracketedTime(line)
	if !found {
		return noTimeIn(line)
	}
	r.host = virtualHost(before)
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	request, rest, closed := cutQuoted(rest)
	status, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	r.status = parseStatus(status)
	if !closed || r.status < 0 {
		return unreadable
	}
	r.buffer = appendUnescapedC(r.buffer, request)
	return r.setRequestLine(r.buffer)
}

// setBracketedTime takes the first time in square brackets. An IPv6 address or a syslog prefix has brackets too.
func (r *record) setBracketedTime(line []byte) (before, after []byte, found bool) {
	const maxTimeLength = 40
	for rest := line; ; {
		open := bytes.IndexByte(rest, '[')
		if open < 0 {
			return nil, nil, false
		}
		before, rest = line[:len(line)-len(rest)+open], rest[open+1:]
		end := bytes.IndexByte(rest[:min(len(rest), maxTimeLength)], ']')
		r.stamp, r.timed = parseDate(rest[:max(end, 0)])
		if r.timed {
			return before, rest[end+1:], true
		}
	}
}

func noTimeIn(line []byte) reason {
	if line[0] == '#' {
		return blank
	}
	return unreadable
}

// virtualHost is the field before client, ident and user, if there is one.
func virtualHost(before []byte) []byte {
	for range 4 {
		before = before[:max(0, bytes.LastIndexByte(before, ' '))]
	}
	return before[bytes.LastIndexByte(before, ' ')+1:]
}
