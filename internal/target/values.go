package target

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/problem"
)

const (
	numberMark    = "${n}"
	largestNumber = 1 << 53
)

// Values describes what a write route puts in as ${value}.
type Values struct {
	Min    int64  `yaml:"min" doc:"The least number. Default 1000000."`
	Max    int64  `yaml:"max" doc:"The greatest number. Default 2000000000."`
	Format string `yaml:"format" doc:"Text around the number, such as drill-${n} or ${n}.99. Default ${n}."`
}

// SetDefaults picks a range that fits a 32-bit column and is wide enough that
// two runs practically never write the same value.
func (v *Values) SetDefaults() { *v = Values{Min: 1_000_000, Max: 2_000_000_000, Format: numberMark} }

func (v Values) validate() error {
	switch {
	case v.Min < 0 || v.Max > largestNumber:
		return problem.At("", "the range must lie within 0 to 2^53, which every JSON reader keeps exact; narrow it")
	case v.Min >= v.Max:
		return problem.At("min", "%d is not below max (%d); set both min and max", v.Min, v.Max)
	case strings.Count(v.Format, numberMark) != 1 || strings.Count(v.Format, "${") != 1:
		return problem.At("format", "it must hold ${n} once, and no other placeholder; write, for example, drill-${n}")
	}
	return nil
}

// Size is how many different values there are.
func (v Values) Size() int64 { return v.Max - v.Min + 1 }

// Sequence hands out one key's values: it starts anywhere in the range and repeats none.
type Sequence struct {
	values      Values
	start, used int64
}

// Sequence returns a new sequence that starts at a place drawn from random.
func (v Values) Sequence(random *rand.Rand) Sequence {
	return Sequence{values: v, start: random.Int64N(v.Size())}
}

// Next returns the next value, or false once the range is used up.
func (s *Sequence) Next() (string, bool) {
	if s.used == s.values.Size() {
		return "", false
	}
	n := s.values.Min + (s.start+s.used)%s.values.Size()
	s.used++
	return strings.Replace(s.values.Format, numberMark, strconv.FormatInt(n, 10), 1), true
}
