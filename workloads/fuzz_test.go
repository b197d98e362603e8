package workloads

import (
	"bytes"
	"regexp"
	"testing"
)

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{`SKU-\d{6}`, `(?i)a|bc?|[^x]+$`, `^(\pL{2}|.)*`, `(a?){30}a{30}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ids, err := compileLanguage(text)
		if err != nil {
			return
		}
		whole := regexp.MustCompile(text)
		whole.Longest()
		for _, index := range []uint64{0, ids.size() / 2, ids.size() - 1} {
			if id := ids.appendAt(nil, index, 1); len(id) == 0 || !bytes.Equal(whole.Find(id), id) {
				t.Errorf("id number %d is %q", index, id)
			}
		}
	})
}

func FuzzRate(f *testing.F) {
	for _, seed := range []string{"max", "1500/s", "0.1/h", "1e308/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rate, back Rate
		if rate.UnmarshalText([]byte(text)) == nil && (back.UnmarshalText([]byte(rate.String())) != nil || back != rate) {
			t.Errorf("%s reads back as %s", rate, back)
		}
	})
}
