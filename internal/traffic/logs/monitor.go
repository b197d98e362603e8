package logs

import "bytes"

// parseMonitor reads the output of Valkey's MONITOR:
//
//	1772373900.107412 [0 192.0.2.1:60866] "get" "product:7"
func parseMonitor(line []byte, r *record) reason {
	line = bytes.TrimPrefix(line, []byte("+")) // as saved from nc or telnet
	if string(line) == "OK" {
		return blank
	}
	when, rest, _ := bytes.Cut(line, []byte(" ["))
	_, rest, _ = bytes.Cut(rest, []byte(`] "`))
	name, rest, closed := cutQuoted(rest)
	if !closed {
		return unreadable
	}
	r.stamp, r.timed = parseEpoch(when, second)
	if !r.timed {
		return badTime
	}
	for _, c := range name {
		r.buffer = append(r.buffer, c|0x20) // lower case, for letters and dots
	}
	wanted := 1
	switch string(r.buffer) {
	case "get", "getex", "getrange", "json.get",
		"hget", "hgetex", "hmget", "hgetall", "hkeys", "hvals",
		"lrange", "lindex", "smembers", "sismember", "smismember",
		"zrange", "zrevrange", "zrangebyscore", "zrevrangebyscore", "zscore", "zmscore":
	case "mget":
		wanted = len(rest)
	default:
		if bytes.HasPrefix(r.buffer, []byte("eval")) || bytes.HasPrefix(r.buffer, []byte("fcall")) {
			return scriptCall
		}
		return notRead
	}
	for len(rest) > 0 && len(r.keys) < wanted {
		quoted, opened := bytes.CutPrefix(rest, []byte(` "`))
		var key []byte
		key, rest, closed = cutQuoted(quoted)
		if !opened || !closed {
			return unreadable
		}
		if from := len(r.buffer); len(key) > 0 {
			r.buffer = appendUnescapedC(r.buffer, key)
			r.keys = append(r.keys, r.buffer[from:])
		} else if wanted == 1 {
			break
		}
	}
	if len(r.keys) == 0 {
		return unreadable
	}
	return accepted
}
