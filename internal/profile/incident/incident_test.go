package incident

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/results"
)

const sample = `incident:
  began: "2026-03-14T12:00:00Z"
  compress: 6
  lines:
    - {metric: hit_ratio, first: 5s, step: 10s, window: 1m, values: 99.999% gap 50%}
    - {metric: latency, percentile: 99.9, first: 0s, step: 10s, values: 250ms 1.5s}
    - {metric: load, first: 5s, step: 10s, values: 1200/s 60/m}
`

func read(text string) (*results.Incident, error) {
	var profile struct {
		Incident Block `yaml:"incident"`
	}
	document, err := yamldoc.Parse("p.yaml", []byte(text))
	if err == nil {
		err = yamldoc.Decode(document, &profile)
	}
	if err != nil {
		return nil, err
	}
	return profile.Incident.Read()
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	first, err := read(sample)
	if err != nil {
		t.Fatal(err)
	}
	again, err := read(YAML(first))
	if err != nil || !reflect.DeepEqual(first, again) || *first.Lines[0].Values[0] != 0.99999 || *first.Lines[2].Values[1] != 1 {
		t.Errorf("got %v from\n%s", err, YAML(first))
	}
}

func TestBeganAsPeopleWriteIt(t *testing.T) {
	want := time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	for _, began := range []string{" 12:00:00Z", "T13:00:00+0100", " 17:30:00+05:30", " 07:00:00.000-05", " 13:00:00 +0100", " 12:00:00 UTC"} {
		in, err := read(strings.Replace(sample, "T12:00:00Z", began, 1))
		if err != nil || !in.Began.Equal(want) {
			t.Errorf("%q: got %+v, %v", began, in, err)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range [][3]string{
		{"50%", "0.5", "value 3: 0.5 has no unit"},
		{"percentile: 99.9,", "", "latency needs one"},
		{"compress: 6", "compress: 0", "from 1 to 1000"},
		{"step: 10s", "step: 0s", "from 1ms to 24h"},
		{"12:00:00Z", "12:00", "not a time with a zone"},
		{"1200/s 60/m", "gap", "there is none"},
	} {
		if _, err := read(strings.Replace(sample, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want %q", err, c[2])
		}
	}
}

func FuzzBlock(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		in, err := read(text)
		if err != nil {
			return
		}
		if _, err := read(YAML(in)); err != nil {
			t.Errorf("%v in\n%s", err, YAML(in))
		}
	})
}
