package workloads

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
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

func (k Keys) openFile() (*Catalog, error) {
	switch {
	case k.Count != 0:
		return nil, problem.At("count", "the file says how many keys there are; remove count or file")
	case k.Format != "":
		return nil, problem.At("format", "the file says how the ids are spelled; remove format, and put any prefix in the route's path")
	}
	table, err := keyfile.Load(k.File, k.Options)
	if err != nil {
		return nil, err
	}
	return catalogOf(table), nil
}

func catalogOf(table *keyfile.Table) *Catalog {
	c := &Catalog{count: int64(table.Len()), table: table}
	c.aliases = sync.OnceValue(func() aliasTable { return newAliasTable(table.Len(), table.Share) })
	c.spelling = sync.OnceValue(func() idFormat { return idFormatOf(table) })
	return c
}

// row lets the first row stand in for a key that is not in the file.
func (c *Catalog) row(rank int64) int {
	if rank < 1 || rank > c.count {
		return 0
	}
	return int(rank - 1)
}

// Columns names the columns of the key file. Numbered keys have none.
func (c *Catalog) Columns() []string {
	if c.table == nil {
		return nil
	}
	return slices.Clone(c.table.Columns())
}

// IDColumn names the column that holds the ids, if there is one.
func (c *Catalog) IDColumn() string {
	if c.table == nil {
		return ""
	}
	return c.table.IDColumn()
}

// AppendColumn appends a key's cell to dst; column is an index into Columns.
// A rank that no key has, such as 0, gets the cell of the most popular key.
func (c *Catalog) AppendColumn(dst []byte, rank int64, column int) []byte {
	return append(dst, c.table.Cell(c.row(rank), column)...)
}

// Weighted reports whether the keys have weights of their own.
func (c *Catalog) Weighted() bool { return c.table != nil && c.table.Weighted() }

// Weight is the key's share of all weights, from 0 to 1. It is 0 if there are none.
func (c *Catalog) Weight(rank int64) float64 {
	if c.table == nil || rank < 1 || rank > c.count {
		return 0
	}
	return c.table.Share(c.row(rank))
}

// Warnings names the rows of the key file that were left out and could have been keys.
func (c *Catalog) Warnings() []string {
	if c.table == nil {
		return nil
	}
	return slices.Clone(c.table.Warnings())
}

// A census stops taking new ids at either limit.
const maxLoggedKeys, maxLoggedKeyBytes = 1_000_000, 32 << 20

// Census makes a catalog of the ids in logs. Its zero value is empty.
type Census struct {
	// places indexes keys, which are in order of first appearance.
	places  map[string]int32
	keys    []countedKey
	bytes   int
	leftOut int64
}

type countedKey struct {
	id    string
	reads int64
}

func (c *Census) add(id []byte) {
	if place, known := c.places[string(id)]; known {
		c.keys[place].reads++
		return
	}
	if len(c.keys) == maxLoggedKeys || c.bytes > maxLoggedKeyBytes {
		c.leftOut++
		return
	}
	if c.places == nil {
		c.places = map[string]int32{}
	}
	key := countedKey{string(id), 1}
	c.places[key.id], c.keys, c.bytes = int32(len(c.keys)), append(c.keys, key), c.bytes+len(id)
}

// LeftOut counts the reads of ids that came after the census was full.
func (c *Census) LeftOut() int64 { return c.leftOut }

// Catalog ranks the ids by their reads, and ends the census. It is nil if there were none.
func (c *Census) Catalog() *Catalog {
	if len(c.keys) == 0 {
		return nil
	}
	keys := c.keys
	c.places, c.keys = nil, nil
	slices.SortStableFunc(keys, func(a, b countedKey) int { return cmp.Compare(b.reads, a.reads) })
	return catalogOf(keyfile.Of(len(keys), func(row int) string { return keys[row].id }))
}
