package units

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestParsing(t *testing.T) {
	duration := func(text string) string { return fmt.Sprint(ParseDuration(text)) }
	rate := func(text string) string { return fmt.Sprint(ParseRate(text)) }
	ratio := func(text string) string { return fmt.Sprint(ParseRatio(text)) }
	for _, c := range []struct{ got, want string }{
		{duration("1m30s"), "1m30s <nil>"},
		{duration("200 MS"), "200ms <nil>"},
		{duration("0"), "0s <nil>"},
		{duration("60"), "write 60s"},
		{duration("-1s"), "negative"},
		{duration("1,5s"), "not a time"},
		{duration("99999h"), "over a year"},
		{rate("120/m"), "2 <nil>"},
		{rate("500"), "write 500/s"},
		{rate("1,000/s"), "not a rate"},
		{rate("NaN/s"), "not a rate"},
		{ratio("99.9 %"), "0.999 <nil>"},
		{ratio("0.95"), "has no unit"},
		{ratio("101%"), "not a percentage"},
	} {
		if !strings.Contains(c.got, c.want) {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestFormatting(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Count(1234567), "1,234,567"},
		{Rate(1249.6), "1,250/s"},
		{Duration(6991 * time.Millisecond), "6.99s"},
		{Duration(999 * time.Nanosecond), "0s"},
		{Duration(time.Microsecond), "1µs"},
		{Duration(412 * time.Microsecond), "412µs"},
		{Moment(120250 * time.Millisecond), "120.25s"},
		{Percent(0.99996), "99.996%"},
		{Percent(0.000004), "0.0004%"},
		{Percent(1), "100%"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
