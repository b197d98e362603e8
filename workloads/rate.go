package workloads

import (
	"math"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Rate is a number of requests per second. Positive infinity, written "max", is a closed loop.
type Rate float64

// MaxRate is the highest rate that a workload may state.
const MaxRate = 5_000_000

var closedLoop = Rate(math.Inf(1))

// UnmarshalText reads 500/s, 30/m, 2/h or max.
func (r *Rate) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), "max") {
		*r = closedLoop
		return nil
	}
	perSecond, err := units.ParseRate(string(text))
	if err != nil {
		return err
	}
	*r = Rate(perSecond)
	return nil
}

// MarshalText writes text that UnmarshalText reads back as exactly the same rate.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// String uses the shortest unit in which the rate is a whole number, if there is one.
func (r Rate) String() string {
	if r == closedLoop {
		return "max"
	}
	for _, unit := range []struct {
		suffix  string
		seconds float64
	}{{"/s", 1}, {"/m", 60}, {"/h", 3600}} {
		if whole := math.Round(float64(r) * unit.seconds); whole/unit.seconds == float64(r) {
			return strconv.FormatFloat(whole, 'f', 0, 64) + unit.suffix
		}
	}
	return strconv.FormatFloat(float64(r), 'f', -1, 64) + "/s"
}
