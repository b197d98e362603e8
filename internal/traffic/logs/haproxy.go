package logs

import "bytes"

// parseHAProxy reads what "option httplog" and "option httpslog" write, behind any syslog prefix:
//
//	client [arrival] frontend backend/server 0/0/1/4/5 status bytes ... {captured headers} "request" ...
func parseHAProxy(line []byte, r *record) reason {
	_, rest, found := r.setBracketedTime(line)
	if !found {
		// The same file gets its notices, such as that a server is down.
		if bytes.Contains(line, []byte("haproxy[")) || bytes.HasPrefix(line, []byte("Server ")) || bytes.HasPrefix(line, []byte("Proxy ")) {
			return notRequest
		}
		return noTimeIn(line)
	}
	var fields [4][]byte // frontend, backend/server, timers and status
	for i := range fields {
		fields[i], rest, _ = bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	}
	const httpTimers, tcpTimers = 5, 3
	switch timers := bytes.Count(fields[2], []byte("/")) + 1; {
	case timers == tcpTimers, bytes.HasSuffix(fields[0], []byte(":")): // or a failed handshake
		return notRequest
	case timers != httpTimers:
		return unreadable
	}
	if string(fields[3]) != "-1" { // the client left before any reply
		r.status = parseStatus(fields[3])
	}
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	request, _, closed := bytes.Cut(rest, []byte(`"`)) // it is not, where HAProxy has cut a long line short
	if !closed || r.status < 0 {
		return unreadable
	}
	r.buffer = appendUnescapedHAProxy(r.buffer, request)
	return r.setRequestLine(r.buffer)
}

// appendUnescapedHAProxy undoes escapes such as #22 for a quote.
func appendUnescapedHAProxy(dst, text []byte) []byte {
	for {
		before, after, found := bytes.Cut(text, []byte("#"))
		dst, text = append(dst, before...), after
		if !found {
			return dst
		}
		c, escaped := hexByte(after)
		if escaped {
			dst, text = append(dst, c), after[2:]
		} else {
			dst = append(dst, '#')
		}
	}
}
