package units

import (
	"fmt"
	"math"
	"regexp"
	"strings"
)

// Bytes is a size. Each unit is 1,024 of the one below, as in Valkey's maxmemory.
type Bytes int64

// The units of size.
const (
	KB Bytes = 1 << (10 * (iota + 1))
	MB
	GB
	TB
)

// maxBytes is far above any server, and far below where a sum of sizes would overflow.
const maxBytes = 1024 * TB

var sizeUnits = map[string]Bytes{"b": 1, "kb": KB, "mb": MB, "gb": GB, "tb": TB, "kib": KB, "mib": MB, "gib": GB, "tib": TB}

// UnmarshalText reads a size such as 64b, 4kb or 1.5GiB. Only 0 needs no unit.
func (b *Bytes) UnmarshalText(text []byte) error {
	n, unit, err := numberAndUnit(string(text))
	size, known := sizeUnits[unit]
	switch {
	case err == nil && unit == "" && n != 0:
		return fmt.Errorf("%s has no unit; write %[1]sb for bytes, or use kb, mb or gb", text)
	case err != nil || !known && unit != "":
		return fmt.Errorf("%q is not a size; write a number and b, kb, mb, gb or tb, such as 4kb", text)
	case n < 0 || n*float64(size) > float64(maxBytes) || n > 0 && n*float64(size) < 1:
		return fmt.Errorf("%s is out of range; write a size from 1b to 1024tb", text)
	}
	*b = Bytes(math.Round(n * float64(size)))
	return nil
}

// String writes three significant digits, in a form that UnmarshalText reads: "4kb".
func (b Bytes) String() string { return scaled(float64(b), 1024, "b", "kb", "mb", "gb", "tb") }

// Bandwidth is in bytes a second. Each unit is 1,000 of the one below, as networks are sold.
type Bandwidth float64

var bandwidthUnits = map[string]float64{
	"b/s": 1, "kb/s": 1e3, "mb/s": 1e6, "gb/s": 1e9, "tb/s": 1e12,
	"kib/s": float64(KB), "mib/s": float64(MB), "gib/s": float64(GB),
	"bit/s": 1.0 / 8, "kbit/s": 1e3 / 8, "mbit/s": 1e6 / 8, "gbit/s": 1e9 / 8,
	"kbps": 1e3 / 8, "mbps": 1e6 / 8, "gbps": 1e9 / 8,
}

// caseSaysOtherwise matches the units whose usual meaning is eight times more or less than that of their lower case.
var caseSaysOtherwise = regexp.MustCompile(`([KMGT]i?b\s*/\s*s|Bps)\s*$`)

// UnmarshalText reads 1GB/s or 10Gbit/s. Case does not matter, so bits must be spelt out.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	n, unit, err := numberAndUnit(string(text))
	size, known := bandwidthUnits[unit]
	switch {
	case err == nil && caseSaysOtherwise.Match(text):
		return fmt.Errorf("%s could be bits or bytes; write bits as in 10Gbit/s, or bytes as in 10GB/s", text)
	case err != nil || !known && (unit != "" || n != 0):
		return fmt.Errorf("%q is not a bandwidth; write bytes a second, such as 100MB/s, or bits, such as 10Gbit/s", text)
	case n < 0 || n*size > float64(maxBytes):
		return fmt.Errorf("%s is out of range; write a bandwidth from 0 to 1000TB/s", text)
	}
	*b = Bandwidth(n * size)
	return nil
}

// String writes three significant digits, in a form that UnmarshalText reads: "1.25GB/s".
func (b Bandwidth) String() string {
	return scaled(float64(b), 1000, "B", "KB", "MB", "GB", "TB") + "/s"
}

func numberAndUnit(text string) (n float64, unit string, err error) {
	text = squeeze(text)
	digits := strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz/")
	n, err = ParseNumber(digits)
	return n, text[len(digits):], err
}

func scaled(n, step float64, names ...string) string {
	for len(names) > 1 && math.Abs(n) >= step {
		n, names = n/step, names[1:]
	}
	return strings.ReplaceAll(Number(n), ",", "") + names[0]
}
