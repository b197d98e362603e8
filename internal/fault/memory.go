package fault

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Memory is a size, such as 64mb, or a share of the memory in use, such as 50%.
type Memory struct {
	bytes int64
	share float64
}

// sizeUnits are powers of 1,024, as in Valkey's own configuration.
var sizeUnits = []string{"b", "kb", "mb", "gb", "tb"}

// UnmarshalText reads a size or a percentage.
func (m *Memory) UnmarshalText(text []byte) error {
	typed := strings.ToLower(strings.TrimSpace(string(text)))
	if share, err := units.ParseRatio(typed); err == nil && share > 0 && strings.HasSuffix(typed, "%") {
		*m = Memory{share: share}
		return nil
	}
	for power, unit := range sizeUnits {
		digits, found := strings.CutSuffix(strings.Replace(typed, "ib", "b", 1), unit)
		n, err := units.ParseNumber(strings.TrimSpace(digits))
		n *= float64(int64(1) << (10 * power))
		if found && err == nil && n >= 1 && n < 1<<60 {
			*m = Memory{bytes: int64(n)}
			return nil
		}
	}
	return fmt.Errorf("%q is not an amount of memory; write a size such as 64mb, or a share of what is in use such as 50%%", text)
}

func (m Memory) String() string {
	if m.share > 0 {
		return units.Percent(m.share) + " of what is in use"
	}
	return sizeText(m.bytes)
}

func (m Memory) of(used int64) int64 { return max(m.bytes, int64(m.share*float64(used)), 1) }

func sizeText(bytes int64) string {
	n, power := float64(bytes), 0
	for ; n >= 1024 && power < len(sizeUnits)-1; power++ {
		n /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + sizeUnits[power]
}
