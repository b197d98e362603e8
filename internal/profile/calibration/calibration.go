// Package calibration is the block of a shop profile that says where each value came from, and how sure it is.
// The calibrate command writes it, and a simulated capacity search reads its ranges.
package calibration

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Basis says how a value is known.
type Basis string

// The ways to know a value.
const (
	// Measured values were read from the runs or from the servers.
	Measured Basis = "measured"
	// Inferred values are those that best explain what was measured.
	Inferred Basis = "inferred"
	// Assumed values are the user's word, or a default, which the runs did not show.
	Assumed Basis = "assumed"
)

// Value describes one of the shop's keys.
type Value struct {
	Key    string `yaml:"key" required:"true" doc:"The path of a key of the shop, as --set takes it, such as shop.database.connections."`
	Basis  Basis  `yaml:"basis" required:"true" enum:"measured,inferred,assumed" doc:"How the value is known."`
	Source string `yaml:"source" doc:"What it rests on."`
	Worst  string `yaml:"worst" doc:"The end of its range that gives the least capacity, as --set takes it. Default: the value itself."`
	Best   string `yaml:"best" doc:"The end of its range that gives the most capacity. Default: the value itself."`
}

// Values is a profile's calibration block.
type Values []Value

// Validate reports the values that describe no key of a shop.
func (v Values) Validate(hasShop bool) error {
	var problems problem.List
	if len(v) > 0 && !hasShop {
		problems.Addf("", "it describes the keys of shop, and the profile has none; remove it")
	}
	for i, value := range v {
		if !strings.HasPrefix(value.Key, "shop.") || strings.Contains(value.Key, "=") {
			problems.Addf(strconv.Itoa(i)+".key", "%q is no key of the shop; write a path such as shop.database.connections", value.Key)
		}
	}
	return problems.Err()
}

// Worst returns the overrides, as PATH=YAML, that put every uncertain value at the end with the least capacity.
func (v Values) Worst() []string { return v.overrides(func(value Value) string { return value.Worst }) }

// Best is Worst for the other end of each range.
func (v Values) Best() []string { return v.overrides(func(value Value) string { return value.Best }) }

func (v Values) overrides(end func(Value) string) (set []string) {
	for _, value := range v {
		if end(value) != "" {
			set = append(set, value.Key+"="+end(value))
		}
	}
	return set
}

// Fit is what calibrate concluded of a model. The zero value is a profile that it did not write.
type Fit string

// The conclusions.
const (
	// Fits is a model that behaves as the runs did, and has the limit that they showed.
	Fits Fit = "fits"
	// TooGentle is one whose runs showed no limit.
	TooGentle Fit = "too-gentle"
	// DoesNotFit is one that behaves otherwise than the runs did.
	DoesNotFit Fit = "does-not-fit"
)

// Validate refuses any other word, which would lift the doubt.
func (f Fit) Validate() error {
	known := []Fit{Fits, TooGentle, DoesNotFit}
	if f != "" && !slices.Contains(known, f) {
		return problem.At("", "there is no conclusion %q; %s", f, problem.Suggest(f, known))
	}
	return nil
}

// Doubt says why a pass of the model says nothing of the real system. It is empty if there is no such reason.
func (f Fit) Doubt() string {
	const remedy = "; calibrate again, or correct the model and remove calibration_fit"
	return map[Fit]string{
		TooGentle:  "the model's runs were TOO GENTLE to show the real system's limit" + remedy,
		DoesNotFit: "the model DOES NOT FIT the runs that it was calibrated on" + remedy,
	}[f]
}
