package workloads

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

const (
	// Much further out, a float64 no longer tells neighbouring ranks apart when zipf draws one.
	maxKeys     = int64(1_000_000_000_000)
	maxPadding  = 18
	maxIDLength = keyfile.LongestID
)

// Keys is a profile's keys block: the ids that exist.
type Keys struct {
	Count  int64  `yaml:"count" doc:"How many numbered keys exist; key 1 is the most popular. Give this or file."`
	Format string `yaml:"format" doc:"How key n is spelled, such as k${n}; ${n:6} pads with zeros to six digits, and PRD${snowflake} makes branded ids. Default ${n}."`

	File            string `yaml:"file" path:"true" doc:"A CSV or TSV file, or one id on each line, most popular first. Give this or count."`
	keyfile.Options `yaml:",inline"`
}

// String is the block as one line of YAML.
func (k Keys) String() string {
	if k.File == "" {
		return fmt.Sprintf("{count: %d, format: %q}", k.Count, cmp.Or(k.Format, "${n}"))
	}
	text := fmt.Sprintf("{file: %q", k.File)
	for _, option := range [][2]string{{"column", k.Column}, {"weight", k.Weight}, {"separator", k.Separator}, {"decimal", k.Decimal}} {
		if option[1] != "" {
			text += fmt.Sprintf(", %s: %q", option[0], option[1])
		}
	}
	if k.Header != nil {
		text += fmt.Sprintf(", header: %t", *k.Header)
	}
	if k.Verbatim {
		text += ", verbatim: true"
	}
	return text + "}"
}

// Catalog maps between ids and ranks; rank 1 is the most popular key. It is safe for concurrent use.
type Catalog struct {
	count          int64
	prefix, suffix string
	width          int
	// branded is set if the prefix is a namespace, and a snowflake follows it.
	branded bool
	// table holds the keys if they come from a file, and aliases draws from it by weight.
	table    *keyfile.Table
	aliases  func() aliasTable
	spelling func() idFormat
}

var formatParts = regexp.MustCompile(`(?s)^(.*?)\$\{n(?::([0-9]+))?\}(.*)$`)

// Open checks the block and returns its catalog.
func (k Keys) Open() (*Catalog, error) {
	if k.File != "" {
		return k.openFile()
	}
	var problems problem.List
	switch {
	case k.Options != (keyfile.Options{}):
		problems.Addf("file", "the key is missing, though others say how to read it; add file: PATH, or keep only count and format")
	case k.Count < 1:
		problems.Addf("count", "%d is not a number of keys; say how many exist, from 1 up, or list them with file: PATH", k.Count)
	case k.Count > maxKeys:
		problems.Addf("count", "%s is over the limit; use at most %s keys", units.Count(k.Count), units.Count(maxKeys))
	}
	catalog := &Catalog{count: k.Count}
	if k.Format != "" {
		problems.Add("format", catalog.setFormat(k.Format))
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	last := catalog.ID(k.Count)
	ids := idFormat{digits: catalog.prefix+catalog.suffix == "", padded: catalog.width > 1, longest: len(last)}
	if catalog.branded {
		ids.namespace = catalog.prefix
	}
	catalog.spelling = func() idFormat { return ids }
	return catalog, nil
}

func (c *Catalog) setFormat(format string) error {
	if err := checkID(format); err != nil {
		return err
	}
	if strings.Contains(format, snowflakeMark) {
		return c.setBranded(format)
	}
	parts := formatParts.FindStringSubmatch(format)
	if parts == nil {
		return problem.At("", "%q has no ${n}, so all keys would be the same; write it as in k${n} or SKU-${n:6}", format)
	}
	c.prefix, c.suffix = parts[1], parts[3]
	if strings.Contains(c.prefix, "${") || strings.Contains(c.suffix, "${") {
		return problem.At("", "%q has more than one placeholder; keep one ${n} and nothing else in ${...}", format)
	}
	if padding := parts[2]; padding != "" {
		width, err := strconv.Atoi(padding)
		if err != nil || width < 1 || width > maxPadding {
			return problem.At("", "cannot pad to %s digits; use 1 to %d, and put further zeros before the ${n}", padding, maxPadding)
		}
		c.width = width
	}
	return nil
}

func checkID(id string) error {
	switch {
	case id == "":
		return problem.At("", "the id is empty; write a key's id")
	case len(id) > maxIDLength:
		return problem.At("", "the id is %s bytes long; use at most %s", units.Count(len(id)), units.Count(maxIDLength))
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return problem.At("", "%q holds a character that is not text; remove it", id)
	}
	return nil
}

// Len is the number of keys.
func (c *Catalog) Len() int64 { return c.count }

// appendID appends the id of the key with the given rank to dst.
func (c *Catalog) appendID(dst []byte, rank int64) []byte {
	if c.table != nil {
		return append(dst, c.table.ID(c.row(rank))...)
	}
	if c.branded {
		return c.appendBranded(dst, rank)
	}
	var room [20]byte
	digits := strconv.AppendInt(room[:0], rank, 10)
	dst = append(dst, c.prefix...)
	for range c.width - len(digits) {
		dst = append(dst, '0')
	}
	return append(append(dst, digits...), c.suffix...)
}

// ID returns the id of the key with the given rank.
func (c *Catalog) ID(rank int64) string {
	var room [64]byte
	return string(c.appendID(room[:0], rank))
}

// Rank returns the rank of the key that is spelled exactly as id, if there is one.
func (c *Catalog) Rank(id string) (int64, bool) {
	if c.table != nil {
		row, found := c.table.Find([]byte(id))
		return int64(row) + 1, found
	}
	if c.branded {
		return c.brandedRank(id)
	}
	digits, hasPrefix := strings.CutPrefix(id, c.prefix)
	digits, hasSuffix := strings.CutSuffix(digits, c.suffix)
	if !hasPrefix || !hasSuffix || digits == "" || len(digits) < c.width || len(digits) > maxPadding {
		return 0, false
	}
	if digits[0] == '0' && len(digits) > c.width {
		return 0, false
	}
	var rank int64
	for _, digit := range []byte(digits) {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		rank = rank*10 + int64(digit-'0')
	}
	if rank < 1 || rank > c.count {
		return 0, false
	}
	return rank, true
}

// has reports whether a key with the given id exists.
func (c *Catalog) has(id []byte) bool { return c.rankOf(id) != 0 }

// rankOf is 0 for an id that no key has.
func (c *Catalog) rankOf(id []byte) (rank int64) {
	if c.table != nil {
		row, _ := c.table.Find(id) // -1 if there is none
		return int64(row) + 1
	}
	if len(id) <= len(c.prefix)+maxPadding+len(c.suffix) {
		rank, _ = c.Rank(string(id))
	}
	return rank
}

// fill makes request ask for the key with the given rank.
func (c *Catalog) fill(request *Request, rank int64) {
	request.Rank, request.ID = rank, c.appendID(request.ID[:0], rank)
}
