package assertions

import (
	"math"
	"testing"
)

func FuzzLimit(f *testing.F) {
	for _, seed := range []string{"100ms", "99.9%", "1000/s", "-12.5", "8760h", "1e308"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var limit, back Limit
		if limit.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := limit.MarshalText()
		if err := back.UnmarshalText(written); err != nil || back.Unit != limit.Unit || math.Abs(back.Value-limit.Value) > 1e-9*math.Abs(limit.Value) || limit.String() == "" {
			t.Errorf("%s reads back as %s: %v", written, back, err)
		}
	})
}
