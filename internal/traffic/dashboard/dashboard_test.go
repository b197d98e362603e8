package dashboard

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/text/encoding/unicode"

	"github.com/cachedrill/cachedrill/internal/profile/incident"
)

var (
	noon = time.Date(2026, 3, 14, 12, 0, 0, 0, time.UTC)
	gap  = math.NaN()
)

func saved(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// rows has a row every 15s from noon. The layout is Go's, or "ms" or "s" for a count since 1970.
func rows(heading, layout, between string, values ...string) string {
	text := heading
	for i, value := range values {
		at := noon.Add(time.Duration(i) * 15 * time.Second)
		stamp := map[string]string{"ms": fmt.Sprint(at.UnixMilli()), "s": fmt.Sprint(at.Unix())}[layout]
		if stamp == "" {
			stamp = at.Format(layout)
		}
		text += stamp + between + value + "\r\n"
	}
	return text
}

func panel(name string, values ...string) string {
	return rows(`"Time",`+name+"\r\n", "ms", ",", values...)
}

func reply(labels string, values ...string) string {
	var pairs []string
	for i, value := range values {
		pairs = append(pairs, fmt.Sprintf("[%d,%q]", noon.Unix()+int64(15*i), value))
	}
	return `{"status":"success","data":{"resultType":"matrix","result":[{"metric":{` + labels + `},"values":[` + strings.Join(pairs, ",") + `]}]}}`
}

func readOne(t *testing.T, figure, text string, config Config) (*Incident, error) {
	config.Sources = map[string]string{figure: saved(t, "panel.csv", text)}
	if figure != "load" {
		config.Window = 15 * time.Second
	}
	return Read(config)
}

func expectValues(t *testing.T, line Line, want ...float64) {
	t.Helper()
	got := make([]float64, len(line.Values))
	for i, value := range line.Values {
		got[i] = gap
		if value != nil {
			got[i] = *value
		}
	}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-6*b || math.IsNaN(a) && math.IsNaN(b) }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEveryFormOfAnExportGivesTheSameLoad(t *testing.T) {
	raw, commas := []string{"950.5", "1200", "2500", "900"}, []string{"950,5", "1.200", "2.500", "900"}
	forExcel, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rows("\"Time\"\t\"Lésungen\"\r\n", time.DateTime, "\t", raw...))
	newestFirst := strings.SplitAfter(rows("", time.RFC3339, ",", raw...), "\n")
	slices.Reverse(newestFirst)
	for name, text := range map[string]string{
		"raw":             "\ufeff" + panel("reads", raw...),
		"formatted":       rows("Time,reads\n", time.DateTime, ",", "950.5 req/s", "1.20K req/s", "2.50K req/s", "900 req/s"),
		"short":           rows("Time,reads\n", time.DateTime, ",", "950.5", "1.20 K", "0.0025 Mil", "900"),
		"a minute":        panel("reads", "57.03K req/m", "72K req/m", "150K req/m", "54K req/m"),
		"older unit":      panel("reads", "950.5 reqps", "1.2K reqps", "2.5K reqps", "900 reqps"),
		"grouped":         panel("reads", "950.5", `"1,200"`, `"2,500"`, "900"),
		"sep":             rows("\ufeffsep=,\r\nTime,reads\r\n", time.DateTime, ",", raw...),
		"UTF-16":          forExcel,
		"Grafana 6":       rows("sep=;\r\n\"Series\";\"Time\";\"Value\"\r\n", `"reads";"2006-01-02T15:04:05-07:00"`, ";", commas...),
		"decimal commas":  rows("Zeit;Anfragen\n", "02.01.2006 15:04:05", ";", commas...),
		"month first":     rows("Time,reads\n", "1/2/06 3:04:05\u202fPM", ",", raw...),
		"month's name":    rows("Time,reads\n", `"Jan 2, 2006 15:04:05"`, ",", raw...),
		"seconds":         rows("", "s", ",", raw...),
		"newest first":    "Time,reads\n" + strings.Join(newestFirst, ""),
		"title and total": rows("Requests\n\nTime,reads\n", time.DateTime, ",", raw...) + "\nTotal,5550.5\n",
		"remarks":         panel("reads,note", "950.5,", "1200,paged", "2500,", "900,over"),
		"saved reply":     reply("", raw...),
	} {
		t.Run(name, func(t *testing.T) {
			in, err := readOne(t, "load", text, Config{})
			if err != nil {
				t.Fatal(err)
			}
			expectValues(t, in.Lines[0], 950.5, 1200, 2500, 900)
			if !in.Began.Equal(noon.Add(-15*time.Second)) || in.Duration != 60 || in.Lines[0].First != 7.5 {
				t.Errorf("it begins at %v, lasts %vs and has its first value at %vs", in.Began, in.Duration, in.Lines[0].First)
			}
		})
	}
}

func unitOf(figure, unit string) Config { return Config{Units: map[string]string{figure: unit}} }
func seriesOf(figure, name string) Config {
	return Config{Series: map[string]string{figure: name}}
}

func TestWhatIsAmbiguousIsRefusedAndTheRemedyWorks(t *testing.T) {
	februaryFirst := strings.ReplaceAll(rows("Time,reads\n", "02/01/2006 15:04:05", ",", "5", "9", "7"), "14/03", "01/02")
	for _, c := range []struct {
		figure, text, message string
		remedy                Config
		want                  []float64
	}{
		{"latency", panel("p99", "12", "250", "14"), "panel.csv:3: \"250\" may be seconds or milliseconds; add --unit latency=", unitOf("latency", "ms"), []float64{0.012, 0.25, 0.014}},
		{"latency", panel("slow", "1 s", "2 s", "1 s"), "--percentile 99", Config{Percentile: 95}, []float64{1, 2, 1}},
		{"error_ratio", panel("5xx", "0.1", "0.9", "0.2"), "a fraction of 1 or a percentage", unitOf("error_ratio", "percent"), []float64{0.001, 0.009, 0.002}},
		{"hit_ratio", panel("hits", "0.95%", "0.5%", "0.9%"), "shows 0.95 as 0.95%", unitOf("hit_ratio", "percent"), []float64{0.0095, 0.005, 0.009}},
		{"load", februaryFirst, "panel.csv:2: 01/02/2026 may begin with the day or the month", Config{Dates: dayFirst}, []float64{5, 9, 7}},
		{"load", rows("Time;reads\n", "ms", ";", "1,200", "2,500", "900"), "could be 1200 or 1.2", Config{Decimal: "point"}, []float64{1200, 2500, 900}},
		{"load", panel("a,b", "1,10", "3,30", "2,20"), "2 series: 'a', 'b'", seriesOf("load", "*"), []float64{11, 33, 22}},
		{"load", panel("a,total", "1,10", "3,30", "2,20"), "--series load=NAME", seriesOf("load", "Total"), []float64{10, 30, 20}},
		{"latency", panel("p50,p99", "1 ms,9 ms", "2 ms,1.5 s", "1 ms,800 µs"), "cannot be added up", seriesOf("latency", "p99"), []float64{0.009, 1.5, 0.0008}},
		{"load", panel("reads", "1000", "1150", "1600", "1750"), "keeps rising, as a counter does", unitOf("load", "counter"), []float64{10, 30, 10}},
		{"load", panel("reads", "10 req/s", "20 req/s", "30 req/s"), "keeps rising", unitOf("load", "/s"), []float64{10, 20, 30}},
		{"load", panel("increase(reads_total[5m])", "600", "900", "300"), "is an increase", unitOf("load", "/5m"), []float64{2, 3, 1}},
	} {
		t.Run(c.message, func(t *testing.T) {
			if _, err := readOne(t, c.figure, c.text, Config{}); err == nil || !strings.Contains(err.Error(), c.message) {
				t.Errorf("got %v", err)
			}
			in, err := readOne(t, c.figure, c.text, c.remedy)
			if err != nil {
				t.Fatal(err)
			}
			expectValues(t, in.Lines[0], c.want...)
		})
	}
}

func TestValues(t *testing.T) {
	for name, c := range map[string]struct {
		figure, text string
		config       Config
		want         []float64
	}{
		"fractions":         {"hit_ratio", panel("hits", "0.95", "0.5", "1.002"), Config{}, []float64{0.95, 0.5, 1}},
		"percentages":       {"hit_ratio", panel("hits", "95", "0.5", "94"), Config{}, []float64{0.95, 0.005, 0.94}},
		"gaps":              {"hit_ratio", panel("hits", "NaN", "95%", "", "null", "50%", "90%", ""), Config{}, []float64{0.95, gap, gap, 0.5, 0.9}},
		"infinite quantile": {"latency", reply(`"__name__":"wait_seconds","quantile":"0.99"`, "1", "+Inf", "2", "1"), Config{}, []float64{1, gap, 2, 1}},
		"unit in heading":   {"latency", panel("p99 (ms)", "5", "9", "7"), Config{}, []float64{0.005, 0.009, 0.007}},
		"counter restarts":  {"load", reply(`"__name__":"reads_total"`, "9000", "9150", "9450", "30", "180"), Config{}, []float64{10, 20, gap, 10}},
		"legend of a rate":  {"load", panel("reads_total", "5", "9", "7"), Config{}, []float64{5, 9, 7}},
		"finer than scrapes": {"load", panel("reads", "0", "300", "300", "600", "600", "1500", "1500", "1800", "1800"),
			unitOf("load", "counter"), []float64{10, 30, 10}},
		"a server misses a scrape, and one leaves": {"load", panel("a,b,c", "9,10,5", "8,,5", "9,10,", "8,9,"), seriesOf("load", "*"), []float64{24, 23, 19, 17}},
		"tables under each other":                  {"load", panel("a", "1", "3", "2") + "\r\n" + panel("b", "1", "3", "2"), seriesOf("load", "*"), []float64{2, 6, 4}},
		"cut by offsets":                           {"load", panel("a", "1", "9", "2", "8", "3", "7"), Config{From: "15s", To: "1m"}, []float64{9, 2, 8}},
		"cut by times":                             {"load", panel("a", "1", "9", "2", "8", "3", "7"), Config{From: "2026-03-14 13:00:15+01:00"}, []float64{2, 8, 3, 7}},
	} {
		t.Run(name, func(t *testing.T) {
			in, err := readOne(t, c.figure, c.text, c.config)
			if err != nil {
				t.Fatal(err)
			}
			expectValues(t, in.Lines[0], c.want...)
		})
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	hourless := "Time,reads\n2026-03-29 01:00:00,5\n2026-03-29 01:15:00,9\n2026-03-29 01:30:00,5\n2026-03-29 01:45:00,9\n2026-03-29 03:00:00,7\n"
	for message, text := range map[string]string{
		"no rows with a date":          "",
		"panel.csv:3: \"soon\" is not": "Time,a\n1773489600000,1\nsoon,2\n1773489630000,3\n",
		"spreadsheet has rounded":      "Time,a\n1.77349E+12,1\n",
		"dropped the seconds":          rows("Time,a\n", "2006-01-02 15:04", ",", "1", "3", "2"),
		"not in a unit of load":        panel("a", "5 ms", "9 ms", "7 ms"),
		"not a number from 0 up":       panel("a", "5", "-9", "7"),
		"3 cells for 2 columns":        panel("a", "5,5", "9,1", "7,2"),
		"under 3 values":               panel("a", "5", "", "7"),
		"0 throughout":                 panel("a", "0", "0", "0"),
		"are missing":                  panel("a", "5", "9", "7", "", "", "", "", "", "", "8"),
		"over the limit":               panel("a", "9e9", "8e9", "9e9"),
		"clocks were put forward":      hourless,
		"over 11,001 steps":            panel("a", "5", "9", "7") + "1783489600000,5\n",
		"workbook":                     "PK\x03\x04",
		"query_range, and not":         `{"status":"success","data":{"resultType":"vector","result":[]}}`,
		"has no series":                `{"status":"success","data":{"resultType":"matrix","result":[]}}`,
		"refused the query":            `{"status":"error","error":"parse error"}`,
	} {
		if _, err := readOne(t, "load", text, Config{}); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
	if _, err := readOne(t, "load", panel("a", "1.23 Mil", "1.24 Mil", "1.26 Mil"), unitOf("load", "counter")); err == nil || !strings.Contains(err.Error(), "too rounded") {
		t.Errorf("got %v", err)
	}
	in, err := readOne(t, "load", hourless, Config{Zone: "Europe/Berlin"})
	if err != nil {
		t.Fatal(err)
	}
	expectValues(t, in.Lines[0], 5, 9, 5, 9, 7)
}

func TestSourcesAreLinedUpByTheirWindowsAndZones(t *testing.T) {
	inNewYork := strings.ReplaceAll(rows("Time,hits\n", time.DateTime, ",", "90%", "80%", "70%", "60%", "50%"), " 12:", " 08:")
	config := Config{Sources: map[string]string{
		"load":      saved(t, "load.csv", panel("sum(rate(reads_total[45s]))", "5", "9", "7", "8", "6")),
		"hit_ratio": saved(t, "hits.csv", inNewYork),
	}}
	if _, err := Read(config); err == nil || !strings.Contains(err.Error(), "hits.csv has times without a zone") {
		t.Errorf("got %v", err)
	}
	config.Zone = "America/New_York"
	if _, err := Read(config); err == nil || !strings.Contains(err.Error(), "--hit-ratio: it does not say how long") {
		t.Errorf("got %v", err)
	}
	config.Window = 15 * time.Second
	in, err := Read(config)
	if err != nil {
		t.Fatal(err)
	}
	// The load's first value is about 11:59:15 to noon, and the hit ratio's about the last 15s of that.
	if !in.Began.Equal(noon.Add(-30*time.Second)) || in.Lines[0].Window != 45 || in.Lines[1].First != 22.5 {
		t.Errorf("got %+v", in)
	}
	expectValues(t, in.Lines[1], 0.9, 0.8, 0.7, 0.6)
}

func TestSeriesInFilesOfTheirOwnAreAddedUp(t *testing.T) {
	dir := filepath.Dir(saved(t, "pod-a.csv", panel("Value", "1", "3", "2")))
	if err := os.WriteFile(filepath.Join(dir, "pod-b.csv"), []byte(panel("Value", "10", "30", "20")), 0o600); err != nil {
		t.Fatal(err)
	}
	in, err := Read(Config{Sources: map[string]string{"load": filepath.Join(dir, "pod-*.csv")}, Series: map[string]string{"load": "*"}})
	if err != nil {
		t.Fatal(err)
	}
	expectValues(t, in.Lines[0], 11, 33, 22)
}

func TestAQueryGetsAStepThatScrapesDivide(t *testing.T) {
	for length, want := range map[time.Duration]time.Duration{time.Minute: time.Second, time.Hour: 15 * time.Second, 6 * time.Hour: 45 * time.Second} {
		var step time.Duration
		_, err := Read(Config{
			Sources: map[string]string{"load": "sum(rate(reads_total[1m]))"}, From: noon.Format(time.RFC3339), To: noon.Add(length).Format(time.RFC3339),
			Ask: func(_ string, _, _ time.Time, asked time.Duration) ([]model.SampleStream, error) {
				step = asked
				return nil, nil
			},
		})
		if step != want || err == nil {
			t.Errorf("%s: got a step of %s and %v", length, step, err)
		}
	}
}

func TestPercentileOf(t *testing.T) {
	for text, want := range map[string]float64{
		"p99": 99, "latency_p999": 99.9, "P99.9": 99.9, "95th percentile": 95, `{quantile="0.5"}`: 50, "p100": 0,
		"histogram_quantile(0.995, rate(a[1m]))": 99.5, "app99": 0, "p50 and p99": 0, "mean": 0,
	} {
		if got := percentileOf(text); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

// fuzzSource checks that whatever is accepted is an incident that a profile can hold.
func fuzzSource(f *testing.F, seeds ...string) {
	for i, seed := range seeds {
		f.Add(seed, uint8(i))
	}
	path := saved(f, "panel.csv", "")
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		name := incident.Figures[int(choice)%len(incident.Figures)].Name
		config := Config{Sources: map[string]string{name: path}, Series: map[string]string{name: "*"}, Window: time.Minute}
		if choice > 127 {
			config.Units = map[string]string{name: counterUnit}
		}
		in, err := Read(config)
		if err != nil {
			return
		}
		if text := incident.YAML(in.Recorded()); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
			t.Error(text)
		}
	})
}

func FuzzExport(f *testing.F) {
	fuzzSource(f, panel("a,b", "1.2K req/s,1", "900 req/s,", "1K req/s,3"), rows("sep=;\nSeries;Time;Value\n", "a;02.01.2006 15:04:05", ";", "9,5%", "null", "7%", "8%"))
}

func FuzzSavedReply(f *testing.F) {
	fuzzSource(f, reply(`"__name__":"reads_total"`, "1", "20", "NaN", "30", "5", "9"), reply("", "0.9", "0.5", "0.8"))
}
