package results

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
)

const checksumKey = `,"crc32":`

var errChanged = errors.New("the recording was damaged or edited after the run, so no verdict can rest on it; use an untouched copy, or run again")

// checksum covers a recording up to the last key of its last line. Without it a lost
// line would look like a tick in which nothing was due, and could turn a failure into a pass.
// It leaves out line ends, which version control may convert.
type checksum struct {
	crc    uint32
	closed bool
}

func (c *checksum) add(text []byte) {
	c.crc = crc32.Update(c.crc, crc32.IEEETable, bytes.TrimRight(text, "\r\n"))
}

// note takes in the line that runs from start to the end of lines, and puts the sum into the last one.
func (c *checksum) note(lines *bytes.Buffer, start int, last bool) {
	if !last {
		c.add(lines.Bytes()[start:])
		return
	}
	lines.Truncate(lines.Len() - len("}\n"))
	c.add(lines.Bytes()[start:])
	fmt.Fprintf(lines, "%s%d}\n", checksumKey, c.crc)
}

// verify takes in a line that was read, with the sum that it states, if any.
func (c *checksum) verify(line []byte, stated *uint32) error {
	if c.closed {
		return errChanged
	}
	if stated == nil {
		c.add(line)
		return nil
	}
	c.add(line[:max(0, bytes.LastIndex(line, []byte(checksumKey)))])
	c.closed = true
	if c.crc != *stated {
		return errChanged
	}
	return nil
}
