package workloads

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/units"
)

const (
	// Much further out, a float64 no longer tells neighbouring ranks apart when zipf draws one.
	mostKeys      = int64(1_000_000_000_000)
	widestPadding = 18
	longestID     = 1024
)

// Keys is a profile's keys block: the ids that exist.
type Keys struct {
	Count  int64  `yaml:"count" required:"true" doc:"How many keys exist. Key 1 is the most popular."`
	Format string `yaml:"format" doc:"How key n is spelled, such as k${n}; ${n:6} pads with zeros to six digits. Default ${n}."`
}

// SetDefaults fills in what a profile may leave out.
func (k *Keys) SetDefaults() { k.Format = "${n}" }

// Catalog maps between ids and ranks; rank 1 is the most popular key. It is safe for concurrent use.
type Catalog struct {
	count          int64
	prefix, suffix string
	width          int
}

var formatParts = regexp.MustCompile(`(?s)^(.*?)\$\{n(?::([0-9]+))?\}(.*)$`)

// Open checks the block and returns its catalog.
func (k Keys) Open() (*Catalog, error) {
	var problems problem.List
	switch {
	case k.Count < 1:
		problems.Addf("count", "%d is not a number of keys; say how many exist, from 1 up", k.Count)
	case k.Count > mostKeys:
		problems.Addf("count", "%s is over the limit; use at most %s keys", units.Count(k.Count), units.Count(mostKeys))
	}
	catalog := &Catalog{count: k.Count}
	if k.Format != "" {
		problems.Add("format", catalog.setFormat(k.Format))
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return catalog, nil
}

func (c *Catalog) setFormat(format string) error {
	if err := checkID(format); err != nil {
		return err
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
		if err != nil || width < 1 || width > widestPadding {
			return problem.At("", "cannot pad to %s digits; use 1 to %d, and put further zeros before the ${n}", padding, widestPadding)
		}
		c.width = width
	}
	return nil
}

func checkID(id string) error {
	switch {
	case id == "":
		return problem.At("", "the id is empty; write a key's id")
	case len(id) > longestID:
		return problem.At("", "the id is %s bytes long; use at most %s", units.Count(len(id)), units.Count(longestID))
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return problem.At("", "%q holds a character that is not text; remove it", id)
	}
	return nil
}

// Len is the number of keys.
func (c *Catalog) Len() int64 { return c.count }

// AppendID appends the id of the key with the given rank to dst.
func (c *Catalog) AppendID(dst []byte, rank int64) []byte {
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
	return string(c.AppendID(room[:0], rank))
}

// Rank returns the rank of the key that is spelled exactly as id, if there is one.
func (c *Catalog) Rank(id string) (int64, bool) {
	digits, hasPrefix := strings.CutPrefix(id, c.prefix)
	digits, hasSuffix := strings.CutSuffix(digits, c.suffix)
	if !hasPrefix || !hasSuffix || digits == "" || len(digits) < c.width || len(digits) > widestPadding {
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

// fill makes request ask for the key with the given rank.
func (c *Catalog) fill(request *Request, rank int64) {
	request.Rank, request.ID = rank, c.AppendID(request.ID[:0], rank)
}
