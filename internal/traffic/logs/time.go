package logs

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

const (
	second = int64(time.Second)
	// latestSecond is in 2100. The sum of two times up to it fits in an int64 of nanoseconds.
	latestSecond = 4_102_444_800
)

// stamp is a logged time.
type stamp struct {
	nanos int64 // since 1970
	whole bool  // logged without a fraction of a second
}

// number reads up to 18 digits, and is negative for anything else.
func number(text []byte) int64 {
	if len(text) == 0 || len(text) > 18 {
		return -1
	}
	var n int64
	for _, c := range text {
		if !isDigit(c) {
			return -1
		}
		n = n*10 + int64(c-'0')
	}
	return n
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// fraction reads the decimals that may begin text, as billionths.
func fraction(text []byte) (billionths int64, rest []byte) {
	if len(text) < 2 || text[0] != '.' && text[0] != ',' || !isDigit(text[1]) {
		return 0, text
	}
	rest = text[1:]
	for scale := second / 10; len(rest) > 0 && isDigit(rest[0]); scale /= 10 {
		billionths += int64(rest[0]-'0') * scale
		rest = rest[1:]
	}
	return billionths, rest
}

// parseEpoch reads a count of units since 1970, without the rounding of a float.
// A unit of 0 is told from the size, which is unambiguous for any time after 1973.
func parseEpoch(text []byte, unit int64) (stamp, bool) {
	digits := 0
	for digits < len(text) && isDigit(text[digits]) {
		digits++
	}
	billionths, rest := fraction(text[digits:])
	if digits == 0 || len(rest) > 0 {
		return stamp{}, false
	}
	if unit == 0 {
		unit = second
		for size := 11; size < digits && unit > 1; size += 3 {
			unit /= 1000
		}
	}
	var count int64
	for _, c := range text[:digits] {
		if count > latestSecond*second/unit/10 {
			return stamp{}, false
		}
		count = count*10 + int64(c-'0')
	}
	return stamp{count*unit + billionths*unit/second, unit == second && digits == len(text)}, true
}

// parseDate reads 01/Mar/2026:14:05:00 +0100, and RFC 3339 with its looser spellings. No zone means UTC.
func parseDate(text []byte) (stamp, bool) {
	var year, month, day int64
	switch {
	case len(text) >= 20 && text[2] == '/' && text[6] == '/':
		day, month, year = number(text[:2]), monthNamed(text[3:6]), number(text[7:11])
		text = text[12:]
	case len(text) >= 19 && (text[4] == '-' || text[4] == '/') && text[7] == text[4]:
		year, month, day = number(text[:4]), number(text[5:7]), number(text[8:10])
		text = text[11:]
	default:
		return stamp{}, false
	}
	hour, minute, sec := number(text[:2]), number(text[3:5]), number(text[6:8])
	billionths, zone := fraction(text[8:])
	east, ok := parseZone(zone)
	if !ok || text[2] != ':' || text[5] != ':' || min(hour, minute, sec) < 0 || hour > 23 || minute > 59 || sec > 60 {
		return stamp{}, false
	}
	midnight := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	if month < 1 || month > 12 || day > 28 && midnight.Day() != int(day) || day < 1 {
		return stamp{}, false
	}
	return stampAt(midnight.Unix()+hour*3600+minute*60+sec-east, billionths, len(zone) == len(text)-8)
}

func stampAt(seconds, billionths int64, whole bool) (stamp, bool) {
	if seconds < 0 || seconds > latestSecond {
		return stamp{}, false
	}
	return stamp{seconds*second + billionths, whole}, true
}

func monthNamed(name []byte) int64 {
	const names = "janfebmaraprmayjunjulaugsepoctnovdec"
	for i := 0; i < len(names); i += 3 {
		if name[0]|0x20 == names[i] && name[1]|0x20 == names[i+1] && name[2]|0x20 == names[i+2] {
			return int64(i/3 + 1)
		}
	}
	return -1
}

// parseZone gives the seconds east of UTC.
func parseZone(zone []byte) (int64, bool) {
	zone = bytes.TrimPrefix(zone, []byte(" "))
	switch string(zone) {
	case "", "Z", "z", "UTC", "GMT":
		return 0, true
	}
	if len(zone) < 3 || zone[0] != '+' && zone[0] != '-' {
		return 0, false
	}
	hours, minutes := number(zone[1:3]), int64(0)
	if rest := bytes.TrimPrefix(zone[3:], []byte(":")); len(rest) > 0 {
		minutes = number(rest)
	}
	east := hours*3600 + minutes*60
	if zone[0] == '-' {
		east = -east
	}
	return east, hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60
}

// timeParser returns the reader for a JSON line's time.
func timeParser(format string) (func([]byte) (stamp, bool), error) {
	epochUnits := map[string]int64{"seconds": second, "milliseconds": 1e6, "microseconds": 1e3, "nanoseconds": 1}
	if unit, ok := epochUnits[strings.ToLower(format)]; ok {
		return func(text []byte) (stamp, bool) { return parseEpoch(text, unit) }, nil
	}
	switch {
	case format == "":
		return func(text []byte) (stamp, bool) {
			if t, ok := parseEpoch(text, 0); ok {
				return t, true
			}
			return parseDate(text)
		}, nil
	case strings.Contains(format, "06") && strings.Contains(format, "05"):
		return func(text []byte) (stamp, bool) {
			t, err := time.ParseInLocation(format, string(text), time.UTC)
			if err != nil {
				return stamp{}, false
			}
			return stampAt(t.Unix(), int64(t.Nanosecond()), t.Nanosecond() == 0)
		}, nil
	}
	return nil, fmt.Errorf("%q is no time format; use seconds, milliseconds, microseconds, nanoseconds, "+
		"or a Go layout such as 02.01.2006 15:04:05", format)
}
