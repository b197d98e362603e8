package fit

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// read is what the analysis needs of a logged request. Its id is empty if it has no key.
type read struct {
	at     time.Duration
	id     []byte
	absent bool
}

// spool keeps the reads on disk for a second pass, since a log may be a pipe or still growing.
type spool struct {
	file   *os.File
	writer *bufio.Writer
	count  int64
}

const spoolHeader = 13

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "cachedrill-fit-")
	if err != nil {
		return nil, spoolError(err)
	}
	// Where an open file can be removed, even a killed process leaves nothing behind.
	_ = os.Remove(file.Name())
	return &spool{file: file, writer: bufio.NewWriterSize(file, 1<<16)}, nil
}

func spoolError(err error) error {
	return fmt.Errorf("cannot keep a temporary file: %w; set TMPDIR to a folder with room for the log's keys", err)
}

// add leaves a failed write for each to report.
func (s *spool) add(r read) {
	record := binary.LittleEndian.AppendUint64(s.writer.AvailableBuffer(), uint64(r.at))
	record = append(binary.LittleEndian.AppendUint32(record, uint32(len(r.id))), 0)
	if r.absent {
		record[spoolHeader-1] = 1
	}
	_, _ = s.writer.Write(append(record, r.id...))
	s.count++
}

func (s *spool) each(visit func(index int64, r read)) error {
	if err := s.writer.Flush(); err != nil {
		return spoolError(err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return spoolError(err)
	}
	records := bufio.NewReaderSize(s.file, 1<<16)
	header := make([]byte, spoolHeader)
	var id []byte
	for index := range s.count {
		if _, err := io.ReadFull(records, header); err != nil {
			return spoolError(err)
		}
		size := int(binary.LittleEndian.Uint32(header[8:]))
		id = slices.Grow(id[:0], size)[:size]
		if _, err := io.ReadFull(records, id); err != nil {
			return spoolError(err)
		}
		visit(index, read{time.Duration(binary.LittleEndian.Uint64(header)), id, header[spoolHeader-1] == 1})
	}
	return nil
}

func (s *spool) discard() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}
