package units

import (
	"math"
	"testing"
)

func FuzzQuantities(f *testing.F) {
	for _, seed := range []string{"1m30s", "200 MS", "1500/s", "1e308/h", "99.9%", "0x1p-2%", "-0", "1e-320", "NaN"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil && (d < 0 || d > MaxDuration || Duration(d) == "") {
			t.Errorf("the time is %s", d)
		}
		if rate, err := ParseRate(text); err == nil && (!(rate >= 0) || math.IsInf(rate, 0) || Rate(rate) == "") {
			t.Errorf("the rate is %v", rate)
		}
		if ratio, err := ParseRatio(text); err == nil && (!(ratio >= 0 && ratio <= 1) || Percent(ratio) == "") {
			t.Errorf("the ratio is %v", ratio)
		}
	})
}
