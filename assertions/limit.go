package assertions

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
)

// Unit says what a figure measures.
type Unit string

// The units. A Ratio runs from 0 to 1 and is written as a percentage.
const (
	Number    Unit = Unit(metric.Number)
	Seconds   Unit = Unit(metric.Seconds)
	Ratio     Unit = Unit(metric.Ratio)
	PerSecond Unit = Unit(metric.PerSecond)
)

// Format writes a value in this unit, rounded for reading.
func (u Unit) Format(value float64) string {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return fmt.Sprint(value)
	case u == Seconds && math.Abs(value) > units.MaxDuration.Seconds():
		return units.Number(value) + "s"
	case u == Seconds:
		return units.Duration(toDuration(value))
	case u == Ratio:
		return units.Percent(value)
	case u == PerSecond:
		return units.Rate(value)
	}
	return units.Number(value)
}

func (u Unit) example() string {
	switch u {
	case Seconds:
		return "a time, such as 100ms"
	case Ratio:
		return "a percentage, such as 95%"
	case PerSecond:
		return "a rate, such as 1000/s"
	default:
		return "a plain number, such as 12.5"
	}
}

// Limit is one side of a bound. The limit itself passes.
type Limit struct {
	Value float64
	Unit  Unit
}

// UnmarshalText reads 100ms, 95%, 1000/s or 12.5.
func (l *Limit) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	value, err := units.ParseNumber(s)
	unit := Number
	switch {
	case err == nil:
	case strings.HasSuffix(s, "%"):
		unit = Ratio
		value, err = units.ParseRatio(s)
	case strings.Contains(s, "/"):
		unit = PerSecond
		value, err = units.ParseRate(s)
	case strings.ContainsAny(s, "0123456789") && strings.ContainsAny(s[len(s)-1:], "smhSMH"):
		var d time.Duration
		d, err = units.ParseDuration(s)
		value, unit = d.Seconds(), Seconds
	default:
		err = fmt.Errorf("%s is not a limit; write a time (100ms), a percentage (95%%), a rate (1000/s) or a number (12.5)", metric.Quote(s))
	}
	if err == nil {
		*l = Limit{value, unit}
	}
	return err
}

// MarshalText writes what UnmarshalText reads.
func (l Limit) MarshalText() ([]byte, error) {
	switch l.Unit {
	case Seconds:
		return []byte(toDuration(l.Value).String()), nil
	case Ratio:
		// Twelve digits hide the error of multiplying: 0.07*100 is 7.000000000000001.
		return []byte(strconv.FormatFloat(l.Value*100, 'g', 12, 64) + "%"), nil
	case PerSecond:
		return []byte(strconv.FormatFloat(l.Value, 'f', -1, 64) + "/s"), nil
	default:
		return []byte(strconv.FormatFloat(l.Value, 'f', -1, 64)), nil
	}
}

// String writes the limit like any other figure, unless rounding would change it.
func (l Limit) String() string {
	rounded := l.Unit.Format(l.Value)
	var back Limit
	if back.UnmarshalText([]byte(strings.ReplaceAll(rounded, ",", ""))) == nil && back.Value == l.Value {
		return rounded
	}
	exact, _ := l.MarshalText()
	return string(exact)
}

func toDuration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}
