package target

import (
	"cmp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// NumberMark is where a format has its number.
const NumberMark = "${n}"

const (
	// The usual range fits a 32-bit column, and is so wide that two runs practically never write the same value.
	usualMin      = 1_000_000
	usualMax      = 2_000_000_000
	largestNumber = 1 << 53
)

// Values describes what a write route puts in as ${value}.
type Values struct {
	Min    *int64 `yaml:"min" doc:"The least number. Default: near the original, or 1000000 if max is given."`
	Max    *int64 `yaml:"max" doc:"The greatest number. Default: near the original, or 2000000000 if min is given."`
	Format string `yaml:"format" doc:"Text around the number, such as drill-${n} or ${n}.99. Default ${n}."`
}

// Range returns the least and the greatest number, and whether the profile stated either.
func (v Values) Range() (least, greatest int64, stated bool) {
	return *cmp.Or(v.Min, new(int64(usualMin))), *cmp.Or(v.Max, new(int64(usualMax))), v.Min != nil || v.Max != nil
}

func (v Values) validate() error {
	least, greatest, _ := v.Range()
	switch {
	case least < 0 || greatest > largestNumber:
		return problem.At("", "the range must lie within 0 to 2^53, which every JSON reader keeps exact; narrow it")
	case least >= greatest:
		return problem.At("min", "%d is not below max (%d); set both min and max", least, greatest)
	case v.Format != "" && (strings.Count(v.Format, NumberMark) != 1 || strings.Count(v.Format, "${") != 1):
		return problem.At("format", "it must hold ${n} once, and no other placeholder; write, for example, drill-${n}")
	}
	return nil
}
