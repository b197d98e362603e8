package results

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
)

// Verify checks that the recording of a run that ended is whole and unchanged. It reads no record, and so takes a small part of Read's time.
func Verify(r io.Reader) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	lines.Split(wholeLines)
	var sum checksum
	for lines.Scan() {
		var last record
		if bytes.HasPrefix(lines.Bytes(), []byte(`{"end":`)) && json.Unmarshal(lines.Bytes(), &last) != nil {
			return errChanged
		}
		if err := sum.verify(lines.Bytes(), last.Checksum); err != nil {
			return err
		}
	}
	if lines.Err() == nil && !sum.closed {
		return errChanged
	}
	return lines.Err()
}
