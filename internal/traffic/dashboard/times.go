package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small containers have no zones of their own

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
)

// The values of --dates.
const (
	dayFirst   = "day-first"
	monthFirst = "month-first"
)

const exportRaw = `export it with "Formatted data" off`

// timeReader reads times. One without a zone stays a wall clock's reading unless a zone was given,
// which does no harm as long as no other time has a zone.
type timeReader struct {
	zone  *time.Location
	dates string
	// local and zoned each name a source of such times, if there was one.
	local, zoned string
}

func newTimeReader(zone, dates string) (*timeReader, error) {
	r := &timeReader{dates: dates}
	if dates != "" && dates != dayFirst && dates != monthFirst {
		return nil, fmt.Errorf("--dates cannot be %q; give %s or %s", dates, dayFirst, monthFirst)
	}
	if zone == "" {
		return r, nil
	}
	if offset, err := time.Parse("Z07:00", zone); err == nil {
		_, east := offset.Zone()
		r.zone = time.FixedZone(zone, east)
		return r, nil
	}
	var err error
	r.zone, err = time.LoadLocation(zone)
	if err != nil {
		return nil, fmt.Errorf("--zone: there is no zone %q; give one such as UTC, America/New_York or +02:00", zone)
	}
	return r, nil
}

type stamp struct {
	line int
	text string
}

var (
	epoch = regexp.MustCompile(`^\d{9,19}(\.\d+)?$`)
	// dateAndTime has the date, the clock, AM or PM, and the zone.
	dateAndTime = regexp.MustCompile(`(?i)^(.{6,20}?)(?:T|,? +)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$`)
	// numericDate is one whose first two numbers are the day and the month, in either order.
	numericDate    = regexp.MustCompile(`^(\d\d?)([/.-])(\d\d?)[/.-](\d\d|\d{4})\b`)
	startsLikeTime = regexp.MustCompile(`^(\d|\pL{3,9}\.? \d\d?,? \d{4})`)
	rounded        = regexp.MustCompile(`^\d[.,]\d+[Ee]\+\d+$`)
)

func looksLikeTime(text string) bool {
	return epoch.MatchString(text) || dateAndTime.MatchString(plainSpaces(text)) && startsLikeTime.MatchString(text)
}

// plainSpaces replaces the narrow space that browsers put before PM.
func plainSpaces(text string) string { return strings.Join(strings.Fields(text), " ") }

func plausible(at time.Time) bool { return at.Year() >= 2000 && at.Year() < 2100 }

func (r *timeReader) readAll(file string, stamps []stamp) ([]time.Time, error) {
	order, err := r.dateOrder(file, stamps)
	if err != nil {
		return nil, err
	}
	times := make([]time.Time, len(stamps))
	for i, s := range stamps {
		times[i], err = r.read(file, s.text, order)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w; %s", file, s.line, err, exportRaw)
		}
	}
	return times, nil
}

// dateOrder takes the order from any date that can be read in only one way.
func (r *timeReader) dateOrder(file string, stamps []stamp) (string, error) {
	if r.dates != "" {
		return r.dates, nil
	}
	var doubt error
	for _, s := range stamps {
		parts := numericDate.FindStringSubmatch(s.text)
		if parts == nil {
			continue
		}
		first, _ := strconv.Atoi(parts[1]) // both are digits
		second, _ := strconv.Atoi(parts[3])
		switch {
		case second > 12:
			return monthFirst, nil
		case first > 12 || parts[2] == ".":
			return dayFirst, nil
		case first != second && doubt == nil:
			doubt = fmt.Errorf("%s:%d: %s may begin with the day or the month; add --dates %s or --dates %s", file, s.line, parts[0], dayFirst, monthFirst)
		}
	}
	return dayFirst, doubt
}

var (
	dateLayouts = map[string][]string{
		dayFirst:   {"2006-1-2", "2-1-2006", "2-1-06", "2-Jan-2006", "2-Jan-06", "2-January-2006", "Jan-2-2006", "January-2-2006"},
		monthFirst: {"2006-1-2", "1-2-2006", "1-2-06", "2-Jan-2006", "2-Jan-06", "2-January-2006", "Jan-2-2006", "January-2-2006"},
	}
	dateMarks = regexp.MustCompile(`[/., -]+`)
)

func (r *timeReader) read(source, text, order string) (time.Time, error) {
	if epoch.MatchString(text) {
		r.zoned = source
		return readEpoch(text)
	}
	if rounded.MatchString(text) {
		return time.Time{}, fmt.Errorf("%s is a time that a spreadsheet has rounded, so the file is needed as it was downloaded", text)
	}
	wall, zone, ok := readWallClock(plainSpaces(text), order)
	switch {
	case !ok || !plausible(wall):
		return wall, fmt.Errorf("%s is not a date and time from 2000 to 2099, such as 2026-03-01 14:05:00", metric.Quote(text))
	case zone == nil && r.zone == nil:
		r.local = source
		return wall, nil
	}
	r.zoned, zone = source, cmp.Or(zone, r.zone)
	at := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), wall.Nanosecond(), zone)
	if at.Hour() != wall.Hour() || at.Add(time.Hour).Hour() == at.Hour() || at.Add(-time.Hour).Hour() == at.Hour() {
		return at, fmt.Errorf("the clocks of %s were changed at %s, so it is not one moment", zone, text)
	}
	return at, nil
}

// readEpoch tells seconds from milliseconds and finer units by the size: only one of them gives a time in this century.
func readEpoch(text string) (time.Time, error) {
	count, _ := strconv.ParseFloat(text, 64) // it is digits
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if count/perSecond < 1e10 {
			at := time.UnixMilli(int64(math.Round(count / perSecond * 1000))).UTC()
			if plausible(at) {
				return at, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time from 2000 to 2099 in seconds or milliseconds", text)
}

// readWallClock returns the date and the clock as if they were UTC, and the zone if the text has one.
func readWallClock(text, order string) (wall time.Time, zone *time.Location, ok bool) {
	parts := dateAndTime.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return wall, nil, false
	}
	date, clock, half, offset := dateMarks.ReplaceAllString(parts[1], "-"), parts[2], parts[3], strings.ReplaceAll(parts[4], ":", "")
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	clockLayout := " 15:04:05"
	if half != "" {
		clockLayout = " 3:04:05PM"
	}
	if strings.ContainsAny(offset, "+-") {
		stated, err := time.Parse("-0700", (offset + "00")[:5])
		if err != nil {
			return wall, nil, false
		}
		_, east := stated.Zone()
		zone = time.FixedZone(offset, east)
	} else if offset != "" {
		zone = time.UTC
	}
	for _, layout := range dateLayouts[order] {
		wall, err := time.Parse(layout+clockLayout, date+" "+clock+half)
		if err == nil {
			return wall, zone, true
		}
	}
	return wall, nil, false
}

// bound is --from or --to: a time, an offset from the start of the figures, or neither.
type bound struct {
	at     time.Time
	offset *time.Duration
}

func (r *timeReader) bound(flag, text string) (bound, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return bound{}, nil
	}
	if offset, err := units.ParseDuration(text); err == nil {
		return bound{offset: &offset}, nil
	}
	at, err := r.read(flag, text, cmp.Or(r.dates, dayFirst))
	if err != nil || r.dates == "" && numericDate.MatchString(text) {
		return bound{}, fmt.Errorf("%s: this is neither an offset nor one moment; write it like 10m or 2026-03-01T14:05:00Z", flag)
	}
	return bound{at: at}, nil
}

func (b bound) resolve(start, otherwise time.Time) time.Time {
	switch {
	case b.offset != nil:
		return start.Add(*b.offset)
	case b.at.IsZero():
		return otherwise
	}
	return b.at
}

func (r *timeReader) describe(p Period) string {
	layout := time.DateTime + " MST"
	if r.local != "" {
		layout = time.DateTime
	}
	zone := cmp.Or(r.zone, time.UTC)
	return "from " + p.From.In(zone).Format(layout) + " to " + p.To.In(zone).Format(layout)
}
