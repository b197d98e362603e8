package logs

import "bytes"

// parseTwitter reads a row of Twitter's cache traces: time, key, key size, value size, client,
// operation, TTL. Keys are not quoted and may hold commas, so the other cells are cut from the ends.
func parseTwitter(line []byte, r *record) reason {
	const keySize, valueSize, operation, ttl = 0, 1, 3, 4
	when, key, _ := bytes.Cut(line, []byte(","))
	var cells [ttl + 1][]byte
	for i := ttl; i >= 0; i-- {
		comma := bytes.LastIndexByte(key, ',')
		if comma <= 0 {
			return unreadable
		}
		key, cells[i] = key[:comma], bareCell(key[comma+1:])
	}
	key = bareCell(key)
	if len(key) == 0 || number(cells[keySize]) < 0 || number(cells[valueSize]) < 0 || len(cells[ttl]) == 0 {
		return unreadable
	}
	if bytes.Contains(key, []byte(", ")) || bytes.Contains(key, []byte(`","`)) {
		return unreadable // a spreadsheet split the key at its comma
	}
	r.stamp, r.timed = parseEpoch(bareCell(when), second)
	if !r.timed {
		return badTime
	}
	for _, c := range cells[operation] {
		r.buffer = append(r.buffer, c|0x20)
	}
	switch string(r.buffer) {
	case "get", "gets":
		r.keys = append(r.keys, key)
		return accepted
	case "set", "add", "replace", "cas", "append", "prepend", "delete", "incr", "decr":
		return notRead
	}
	return unreadable
}

// bareCell removes the padding and quotes that a spreadsheet may have added.
func bareCell(cell []byte) []byte { return bytes.Trim(cell, ` "`) }
