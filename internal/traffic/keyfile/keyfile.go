// Package keyfile reads keys from CSV, TSV, a plain list or a sitemap, as spreadsheets and people save them.
// Where a file can be read in two ways, it stops with the line and a remedy instead of guessing.
package keyfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// LongestID is the limit on an id, in bytes.
const LongestID = 1024

const (
	maxKeys      = 50_000_000
	maxRowLength = 64 << 10
	maxColumns   = 1000
	// The layout is worked out from this much of the file.
	headSize = 1 << 20
	headRows = 200
)

// Options say how to read a file. Their zero values leave it to the file.
type Options struct {
	Column    string `yaml:"column" doc:"The file's column of ids, by name, or by number from 1 with header: false. Default: the only column, or the one called id, sku, key or uuid, or else url or path."`
	Weight    string `yaml:"weight" doc:"The file's column that says how often each key is read, such as a count of views. Default: none; the file lists the most popular first."`
	Header    *bool  `yaml:"header" doc:"Whether a row of the file names its columns. Default: told from the file."`
	Separator string `yaml:"separator" enum:"comma,semicolon,tab,pipe,space,none" doc:"What separates the file's cells; none makes each line one id. Default: told from the file."`
	Decimal   string `yaml:"decimal" enum:"point,comma" doc:"The decimal mark in weights, which settles what 1.234 means. Default: told from the file."`
	Verbatim  bool   `yaml:"verbatim" doc:"Takes every row under the header as a key, even one that looks like a total, a comment or an id that a spreadsheet changed. Default false."`
}

// Load reads the file at path. Its errors are problems at "file" or at the option to change.
func Load(path string, options Options) (*Table, error) {
	file, info, err := inputfile.Keys.Open(path)
	if err != nil {
		return nil, problem.Under("file", err)
	}
	defer file.Close()
	return read(source(path), file, int(info.Size()), options)
}

// read takes size as a hint only, since a pipe has none.
func read(name source, file io.Reader, size int, options Options) (*Table, error) {
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), headSize)
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, name.unreadable(err)
	}
	if sitemapRoot.Match(head) {
		return readSitemap(name, text, options)
	}
	if err := name.checkKind(head); err != nil {
		return nil, err
	}
	if err == nil {
		head = head[:bytes.LastIndexAny(head, "\r\n")+1]
		if len(head) == 0 {
			return nil, name.rowTooLong(1)
		}
	}
	shape, err := findLayout(name, head, options)
	if err != nil {
		return nil, err
	}
	b := newBuilder(name, shape, options)
	b.reserve(head, size)
	if err := b.readAll(newScanner(name, text, shape.separator)); err != nil {
		return nil, err
	}
	return b.finish()
}

// finish ranks and indexes the keys.
func (b *builder) finish() (*Table, error) {
	if b.weight >= 0 {
		if err := b.weigh(); err != nil {
			return nil, err
		}
	}
	if first, again, found := b.table.buildIndex(); found {
		return nil, b.name.errorf(int(max(first.line, again.line)), "%s is also on line %d; keep one row for each key",
			quote(b.table.cell(first, b.id)), min(first.line, again.line))
	}
	return b.table, nil
}

// source is a file's name in messages.
type source string

func (s source) sayf(line int, format string, args ...any) string {
	if line > 0 {
		return fmt.Sprintf("%s:%d: %s", s, line, fmt.Sprintf(format, args...))
	}
	return fmt.Sprintf("%s: %s", s, fmt.Sprintf(format, args...))
}

func (s source) errorAt(key string, line int, format string, args ...any) error {
	return &problem.Problem{Key: key, Message: s.sayf(line, format, args...)}
}

func (s source) errorf(line int, format string, args ...any) error {
	return s.errorAt("file", line, format, args...)
}

func (s source) unreadable(err error) error { return s.errorf(0, "%v; make the file readable", err) }

func (s source) tooLarge() error {
	return s.errorf(0, "the file is over %s or %d million keys; keep the most popular keys and the columns that you use", inputfile.Keys.LimitText(), maxKeys/1_000_000)
}

func (s source) rowTooLong(line int) error {
	return s.errorf(line, "the row is over %d KiB long; put each key on its own line, and close every quote", maxRowLength>>10)
}

func (s source) noKeys() error {
	return s.errorf(0, "the file holds no keys; list one id on each line")
}

// checkKind names what the file is, if it is something else under the name of a list.
func (s source) checkKind(head []byte) error {
	for _, other := range []struct {
		openings []string
		message  string
	}{
		{[]string{"PK\x03\x04", "\xd0\xcf\x11\xe0"}, "this is a workbook (.xlsx, .xls, .ods) or a zip archive; save the sheet as CSV UTF-8"},
		{[]string{"\x1f\x8b", "\x28\xb5\x2f\xfd"}, "the file is compressed; unpack it first"},
		{[]string{"version https://git-lfs"}, "this is a Git LFS pointer; fetch the file itself with git lfs pull"},
		{[]string{"<?xml", "<!DOCTYPE", "<!doctype", "<html", `{\rtf`}, "this is a web page or a document; save the list as CSV UTF-8"},
		{[]string{"[\n", "[\r", "{\n", "{\r", `["`, `{"`, "[{"}, "this is JSON; write one id on each line, as jq -r does"},
	} {
		for _, opening := range other.openings {
			if bytes.HasPrefix(head, []byte(opening)) {
				return s.errorf(1, "%s", other.message)
			}
		}
	}
	return nil
}

// quote shows a cell in a message, shortened and with nothing that a terminal would obey.
func quote[T string | []byte](cell T) string {
	const longest = 60
	if len(cell) > longest {
		return fmt.Sprintf("%.*q...", longest, cell)
	}
	return fmt.Sprintf("%q", cell)
}
