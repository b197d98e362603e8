// Package units reads and writes the quantities in profiles and reports.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var english = message.NewPrinter(language.English)

// Count writes 12345 as "12,345".
func Count[N ~int | ~int64 | ~uint64](n N) string { return english.Sprintf("%d", int64(n)) }

// Counted puts a count before a noun whose plural ends in s.
func Counted[N ~int | ~int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Number writes n with three significant digits, or as a whole number from 100 up.
func Number(n float64) string {
	if n == 0 || math.Abs(n) >= 99.95 {
		return english.Sprintf("%.0f", n)
	}
	return decimals(n, 2-int(math.Floor(math.Log10(math.Abs(n)))))
}

// Duration writes d with three significant digits: "412µs", "6.99s". Less than 1µs is "0s".
func Duration(d time.Duration) string {
	switch size := d.Abs(); {
	case size < time.Microsecond:
		return "0s"
	case size < time.Millisecond:
		return Number(float64(d)/float64(time.Microsecond)) + "µs"
	case size < time.Second:
		return Number(float64(d)/float64(time.Millisecond)) + "ms"
	case size < time.Hour:
		return Number(d.Seconds()) + "s"
	}
	return d.Round(time.Second).String()
}

// Moment writes a time in a run to the hundredth of a second: "120.25s".
func Moment(at time.Duration) string { return decimals(at.Seconds(), 2) + "s" }

// Rate writes a rate per second: "1,250/s".
func Rate(perSecond float64) string { return Number(perSecond) + "/s" }

// Percent writes a ratio, with enough digits that only 0 is 0% and only 1 is 100%.
func Percent(ratio float64) string {
	percent := ratio * 100
	if rest := 100 - percent; rest > 0 && rest < 1 {
		return decimals(percent, 1-int(math.Floor(math.Log10(rest)))) + "%"
	}
	return Number(percent) + "%"
}

func decimals(n float64, places int) string {
	text := strconv.FormatFloat(n, 'f', places, 64)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// MaxDuration is the longest time that a profile can state.
const MaxDuration = 365 * 24 * time.Hour

// ParseDuration reads a time such as 200ms or 1m30s. Only 0 needs no unit.
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(squeeze(text))
	switch {
	case err != nil && isNumber(text):
		return 0, fmt.Errorf("%s has no unit; write %[1]ss for seconds or %[1]sms for milliseconds", text)
	case err != nil:
		return 0, fmt.Errorf("%q is not a time; write a number and ms, s, m or h, such as 1.5s", text)
	case d < 0:
		return 0, fmt.Errorf("%s is negative; write a time from 0s up", text)
	case d > MaxDuration:
		return 0, fmt.Errorf("%s is over a year; write a shorter time", text)
	}
	return d, nil
}

// ParseRate reads 500/s, 30/m or 2/h, and returns it per second.
func ParseRate(text string) (float64, error) {
	if isNumber(text) {
		return 0, fmt.Errorf("%s has no unit; write %[1]s/s, %[1]s/m or %[1]s/h", text)
	}
	count, unit, _ := strings.Cut(squeeze(text), "/")
	seconds, known := map[string]float64{"s": 1, "m": 60, "h": 3600}[unit]
	n, err := ParseNumber(count)
	switch {
	case !known || err != nil:
		return 0, fmt.Errorf("%q is not a rate; write a plain number and /s, /m or /h, such as 1500/s", text)
	case n < 0:
		return 0, fmt.Errorf("%s is negative; write a rate from 0/s up", text)
	}
	return n / seconds, nil
}

// ParseRatio reads a percentage and returns it from 0 to 1.
func ParseRatio(text string) (float64, error) {
	if isNumber(text) {
		return 0, fmt.Errorf("%s has no unit; write a percentage, such as 95%% or 0.1%%", text)
	}
	percent, ok := strings.CutSuffix(squeeze(text), "%")
	if n, err := ParseNumber(percent); !ok || err != nil || n < 0 || n > 100 {
		return 0, fmt.Errorf("%q is not a percentage; write one from 0%% to 100%%, such as 99.5%%", text)
	}
	// Shifting the point in text keeps 99.9% equal to 999.0/1000, which dividing does not.
	if ratio, err := strconv.ParseFloat(percent+"e-2", 64); err == nil {
		return ratio, nil
	}
	n, err := ParseNumber(percent)
	return n / 100, err
}

// ParseNumber reads a finite decimal number.
func ParseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("%q is not a number; write digits with at most one point, such as 1.2", text)
	}
	return n, nil
}

func isNumber(text string) bool {
	_, err := ParseNumber(text)
	return err == nil
}

// squeeze lets "200 MS" stand for "200ms".
func squeeze(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), "")) }
