package writes

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/target"
)

func sampleOf(json string) value { return value{textOf(gjson.Parse(json)), json} }

func TestAValueIsLikeItsOriginal(t *testing.T) {
	for _, c := range []struct {
		original, format string
		otherForms       bool
		want             string
	}{
		{original: `4900`, want: `[3-7]\d{3}`},
		{original: `9500`, want: `[7-9]\d{3}`},
		{original: `30000`, want: `(2\d|3[0-2])\d{3}`},
		{original: `0`, want: `[12]`},
		{original: `-3.25`, want: `-[2-4]\.\d\d`},
		{original: `0.05`, want: `0\.0[3-7]`},
		{original: `49.0`, want: `[3-7]\d`},
		{original: `1E+2`, want: `1[0-5]\d`},
		{original: `"19.90"`, want: `"[12]\d\.\d\d"`},
		{original: `"19.90"`, otherForms: true, want: `"[12]\d\.00"`},
		{original: `"19,90 €"`, want: `"[12]\d,\d\d €"`},
		{original: `"$19.90"`, otherForms: true, want: `"\d{6}"`},
		{original: `"007"`, want: `"00\d"`},
		{original: `12345678901234567890123`, want: `12345678\d{15}`},
		{original: `"Kettle"`, want: `"\d{6}"`},
		{original: `true`, want: `false`},
		{original: `{"amount": 1990}`, want: `\d{9}`},
		{original: `"19.90"`, format: "${n}.99", want: `[12]\d\.99`},
	} {
		for seed := range uint64(50) {
			values := newSequence(target.Values{Format: c.format}, sampleOf(c.original), !c.otherForms, rand.New(rand.NewPCG(seed, 0)))
			next, _ := values.next()
			sent := next.json
			if sent == "" {
				sent = next.text
			}
			if !regexp.MustCompile(`^(?:` + c.want + `)$`).MatchString(sent) {
				t.Fatalf("%+v: got %s", c, sent)
			}
		}
	}
}

func TestValuesNeverRepeatAndOnlyAStatedRangeEnds(t *testing.T) {
	for want, config := range map[int]target.Values{1000: {}, 10: {Min: new(int64(1)), Max: new(int64(10))}} {
		values, seen := newSequence(config, sampleOf("4.5"), true, rand.New(rand.NewPCG(1, 0))), map[string]bool{}
		for range 1000 {
			if next, ok := values.next(); ok {
				seen[next.recorded().Text] = true
			}
		}
		if len(seen) != want {
			t.Errorf("got %d values, want %d", len(seen), want)
		}
	}
}
