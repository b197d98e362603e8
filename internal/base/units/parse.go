// Package units reads and writes the quantities in profiles and reports.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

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
