package logs

import "bytes"

// The fields of an Application Load Balancer's log, counted from 1.
const (
	albReplyTime = 2
	albStatus    = 9
	albRequest   = 13
	albArrival   = 22
)

func parseALB(line []byte, r *record) reason {
	var field, request []byte
	for n := 1; len(line) > 0 && !r.timed; n++ {
		field, line = cutALBField(line)
		switch {
		case n == albReplyTime:
			if _, ok := parseDate(field); !ok {
				return unreadable
			}
		case n == albStatus:
			r.status = parseStatus(field)
		case n == albRequest:
			request = field
		case n >= albArrival && len(line) > 0: // quotes in a user agent push it to the right
			r.stamp, r.timed = parseDate(field)
		}
	}
	if !r.timed || r.status < 0 {
		return unreadable
	}
	r.buffer = appendUnescapedC(r.buffer, request)
	return r.setRequestLine(r.buffer)
}

func cutALBField(line []byte) (field, rest []byte) {
	if line[0] == '"' {
		field, rest, _ = bytes.Cut(line[1:], []byte(`" `))
	} else {
		field, rest, _ = bytes.Cut(line, []byte(" "))
	}
	return field, bytes.TrimLeft(rest, " ")
}
