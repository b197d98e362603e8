package logs

import "bytes"

// parseCombined reads the combined and common formats of nginx and Apache:
//
//	[vhost] client ident user [time] "request" status ...
//
// It looks at nothing after the status, so extra fields and unclosed quotes there do no harm.
func parseCombined(line []byte, r *record) reason {
	rest := line
	for !r.timed { // an IPv6 address or a syslog prefix has brackets too
		open := bytes.IndexByte(rest, '[')
		if open < 0 {
			return noTimeIn(line)
		}
		before := line[:len(line)-len(rest)+open]
		rest = rest[open+1:]
		const maxTimeLength = 40
		if end := bytes.IndexByte(rest[:min(len(rest), maxTimeLength)], ']'); end >= 0 {
			r.stamp, r.timed = parseDate(rest[:end])
			if r.timed {
				r.host, rest = virtualHost(before), rest[end+1:]
			}
		}
	}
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
