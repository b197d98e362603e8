package units

import (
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
