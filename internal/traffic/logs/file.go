package logs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// expand turns names and globs into files, each once, so that overlapping globs do not double the traffic.
func expand(patterns []string, kind inputfile.Kind) ([]*source, error) {
	var sources []*source
	seen := map[string]bool{}
	for _, pattern := range patterns {
		names := []string{pattern}
		if _, err := os.Stat(pattern); err != nil {
			names, _ = filepath.Glob(pattern)
			if len(names) == 0 { // a malformed glob matches nothing
				return nil, fmt.Errorf("no file matches %s; check the path", pattern)
			}
		}
		found := false
		for _, name := range names {
			info, err := os.Stat(name)
			if err == nil && info.IsDir() {
				continue
			}
			info, err = kind.Check(name)
			if err != nil {
				return nil, err
			}
			found = true
			if identity := realPath(name); !seen[identity] {
				seen[identity] = true
				sources = append(sources, &source{name: name, size: info.Size(), pipe: !info.Mode().IsRegular(), index: len(sources)})
			}
			if len(sources) > maxFiles {
				return nil, fmt.Errorf("more than %s log files match; narrow the glob", units.Count(maxFiles))
			}
		}
		if !found {
			return nil, fmt.Errorf("%s is a folder; name its files, as in %s", pattern, filepath.Join(pattern, "*"))
		}
	}
	return sources, nil
}

func realPath(name string) string {
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		name = resolved
	}
	return name
}

// textFile is an open file, decompressed and in UTF-8.
type textFile struct {
	file *os.File
	zstd *zstd.Decoder
	text *bufio.Reader
	// document is what text reads, if the file is JSON that is not one entry to a line.
	document *document
	// number is that of the latest line, or the one on which the latest entry began.
	number int64
}

func openText(name string, set *settings) (*textFile, error) {
	file, _, err := inputfile.FittedLog.Open(name) // expand has refused a pipe where one will not do
	if err != nil {
		return nil, err
	}
	t := &textFile{file: file}
	raw := bufio.NewReaderSize(file, 32<<10)
	var plain io.Reader = raw
	switch magic, _ := raw.Peek(4); { // an error comes again with the first line
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain, err = gzip.NewReader(raw)
	case string(magic) == "\x28\xb5\x2f\xfd", bytes.HasSuffix(magic, []byte("\x2a\x4d\x18")): // or a skippable frame
		t.zstd, err = zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		plain = t.zstd
	}
	if err != nil {
		t.close()
		return nil, damaged(name, 0, err)
	}
	t.text = bufio.NewReaderSize(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), maxLine+len("\r\n"))
	head, _ := t.text.Peek(maxLine) // an error comes again with the first line
	if set.format != keysFormat && isDocument(head) && !isJSONRequest(head, set) {
		t.document = newDocument(t.text)
		t.text = bufio.NewReaderSize(t.document, t.text.Size())
	}
	return t, nil
}

// isJSONRequest keeps a log whose entries have an array of their own, such as events, from being taken for a list of those.
func isJSONRequest(head []byte, set *settings) bool {
	first, _, _ := bytes.Cut(head, []byte("\n"))
	return bytes.HasPrefix(first, []byte("{")) && newJSONParser(set)(first, new(record)).understood()
}

func damaged(name string, lines int64, err error) error {
	what := fmt.Sprintf("cannot be read (%v)", err)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		what = "is cut short"
	}
	return fmt.Errorf("%s %s after line %d; copy it again, or decompress what is left of it and use that", name, what, lines)
}

func (t *textFile) close() {
	if t.zstd != nil {
		t.zstd.Close()
	}
	_ = t.file.Close() // it was only read
}

// head returns the file's first whole lines without consuming them, and whether they are all that it has.
func (t *textFile) head() (text []byte, all bool) {
	text, err := t.text.Peek(maxLine)
	if errors.Is(err, io.EOF) {
		return text, true
	}
	return text[:bytes.LastIndexByte(text, '\n')+1], false
}

var errEndless = errors.New("a line goes on for over 1 GiB")

// line returns the next line, or long for one past the limit.
func (t *textFile) line() (text []byte, long bool, err error) {
	text, err = t.text.ReadSlice('\n')
	for passed := 0; errors.Is(err, bufio.ErrBufferFull); passed += len(text) {
		if passed > 1<<30 {
			return nil, true, errEndless
		}
		long = true
		text, err = t.text.ReadSlice('\n')
	}
	if errors.Is(err, io.EOF) && (long || len(text) > 0) {
		err = nil
	}
	if err == nil && t.document != nil {
		t.number = t.document.nextStart()
	} else if err == nil {
		t.number++
	}
	return text, long || len(text) > maxLine && len(bytes.TrimRight(text, "\r\n")) > maxLine, err
}
