package logs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(format string) string { return string(must(os.ReadFile("testdata/" + format + ".log"))) }

// saved writes each text to a file, and returns a glob for them.
func saved(t testing.TB, texts ...string) []string {
	dir := t.TempDir()
	for i, text := range texts {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d.log", i)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return []string{filepath.Join(dir, "*")}
}

func drain(r *Reader) (entries []Entry) {
	for e := (Entry{}); r.Next(&e); e = (Entry{}) {
		entries = append(entries, e)
	}
	return entries
}

// shown gives each entry as "second path-or-id status", or the error.
func shown(c Config) string {
	r, err := Open(c, 1)
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, e := range drain(r) {
		all = append(all, fmt.Sprintf("%s%s %s%s %d", e.Time.Format("15:04:05"), map[bool]string{true: " HEAD"}[e.Head], e.Path, e.ID, e.Status))
	}
	if r.Err() != nil {
		return r.Err().Error()
	}
	return strings.Join(all, "|")
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write([]byte(text)))
	must(0, w.Close())
	return out.String()
}

func TestEveryFormatHoweverItIsSaved(t *testing.T) {
	packer := must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))
	zstded := func(text string) string { return string(packer.EncodeAll([]byte(text), nil)) }
	for format, want := range map[string]string{
		"combined":   `14:05:00 HEAD /products/1?q="b" 304|14:05:02 /products/2?q="a" 200|14:05:03 /?a=b 404|14:05:04 /a%20b%0D%0AX:%C3%A9 400`,
		"cloudfront": "14:05:00 HEAD /b 0|14:05:01 /a%20b?q=1%262 200|14:05:02 /c 404",
		"alb":        "14:05:00 /slow 504|14:05:02 /quick?a=1 200",
		"json":       "14:05:00 /a 502|14:05:02 HEAD /b?c=%C3%A9 200",
		"monitor":    "14:05:00 p:\"1\x00 0|14:05:01 p:2 0|14:05:01 p:3 0|14:05:02 p:4 0|14:05:04 p:6 0",
		"twitter":    "00:00:00 a:1 0|00:00:01 a,b 0",
		"haproxy":    `14:05:00 HEAD /b 404|14:05:01 /a?q="b" 200|14:05:03 /c 0`,
		"w3c":        "14:05:00 /a%20b/%C3%A9?q=1+%5B2 200|14:05:02 HEAD /c+d?e=f 404",
		"har":        "14:05:00 / 301|14:05:01 /a?b=c 200|14:05:03 /f 0",
		"urls":       "00:00:00 /a?b=1,2 0|00:00:00 /%2F%C3%A9 0|00:00:00 HEAD /c 0",
		"keys":       "00:00:00 sku-1 0|00:00:00 007 0|00:00:00 sku-1 0",
	} {
		text := fixture(format)
		for way, file := range map[string]string{
			"plain": text, "unended": strings.TrimSpace(text), "windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"utf-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
			"gzip":   gzipped(text[:9]) + gzipped(text[9:]), "zstd": zstded(text[:9]) + zstded(text[9:]),
		} {
			for _, named := range []string{"auto", format} {
				if got := shown(Config{Log: saved(t, file, ""), Format: named}); got != want {
					t.Errorf("%s, %s, as %s:\n got %q\nwant %q", format, way, named, got, want)
				}
			}
		}
	}
}

func TestJSONFieldsAndTimes(t *testing.T) {
	for when, layout := range map[string]string{
		`1772373900`: "", `"1772373900.123"`: "", `1772373900123`: "", `1772373900123456`: "", `1772373900123456789`: "",
		`"2026-03-01T09:05:00.1-05:00"`: "", `"2026/03/01 14:05:00"`: "", `"01/Mar/2026:14:05:00 +0000"`: "",
		`50700000`: "milliseconds", `"01.03.2026 14:05:00"`: "02.01.2006 15:04:05",
	} {
		line := `{"@t":` + when + `,"http.method":"GET","url":{"path":"/a","query":"b=1"},"code":"404"}`
		fields := Fields{Time: "@t", TimeFormat: layout, Method: "http.method", Path: "url.path", Query: "url.query", Status: "code"}
		if got := shown(Config{Log: saved(t, line), Fields: fields}); got != "14:05:00 /a?b=1 404" {
			t.Errorf("%s: %s", when, got)
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range [][3]string{
		{"/p/${id}", "/p/a%2Fb+c?x=1", "a/b+c"}, {"/p/${id}", "/p/1/reviews", ""}, {"/p/${id}.json", "/p/1.json", "1"},
		{"/p?id=${id}&v=2", "/p?v=2&sid=9&id=a+b", "a b"}, {"/p?id=${id}&v=2", "/p?id=1&v=22", ""}, {`/(\d+)/`, "/p/12/x", "12"},
		{"/p/${id:path}", "/p/a/b%20c?d", "a/b c"}, {"${id}", "/p/a%2Fb;s=1?d", "/p/a%2Fb"},
	} {
		if got := must(newPattern(c[0])).appendID(nil, []byte(c[1])); string(got) != c[2] {
			t.Errorf("%q: got %q", c, got)
		}
	}
	if got := shown(Config{Log: saved(t, "p:{a/1}\nother\n"), Pattern: "p:{${id}}"}); got != "00:00:00 a/1 0" {
		t.Error(got)
	}
}

func TestSkippedLinesAreLocated(t *testing.T) {
	log := saved(t, fixture("combined")+strings.Repeat("x", 3*maxLine)+"\njunk\n"+fixture("combined"))
	r := must(Open(Config{Log: log}, 1))
	drain(r)
	file := filepath.Join(filepath.Dir(log[0]), "0000.log")
	want := []Skip{{"not a read", 2, file, 3}, {"not a request", 2, file, 5}, {"line over 128 KiB", 1, file, 7}, {"unreadable", 1, file, 8}}
	if s := r.Stats(); !slices.Equal(s.Skipped, want) || s.Lines != 14 || s.Reads != 8 {
		t.Errorf("%+v", s)
	}
}

func TestMistakesAreExplained(t *testing.T) {
	good, packed := fixture("combined"), gzipped(strings.Repeat(fixture("combined"), 600))
	log := saved(t, good)
	for want, c := range map[string]Config{
		"0000.log:7: 994 of 1,000 lines cannot be read as combined": {Log: saved(t, good+strings.Repeat("a b\n", 5000))},
		"0000.log is cut short":    {Log: saved(t, packed[:len(packed)-20])},
		"cut short after line":     {Log: saved(t, gzipped(good)[:150])},
		"format is not recognised": {Log: saved(t, "sku,price\n1,2\n")},
		"cannot be read as alb":    {Log: log, Format: "alb"},
		"name the keys of time":    {Log: saved(t, `{"url":"/a"}`)},
		"cannot be merged":         {Log: saved(t, good, "key")},
		"carriage return alone":    {Log: saved(t, good, "#Version: 1.0\r#Fields: date\r")},
		"is empty":                 {Log: saved(t, "")},
		"no file matches":          {Log: []string{"testdata/none*"}},
		"is a folder":              {Log: []string{"testdata"}},
		"has no times":             {Log: saved(t, "key"), To: "1s"},
		"no read between":          {Log: log, From: "1h"},
		"not included: 4":          {Log: log, Include: "nothing"},
		`did you mean "alb"`:       {Log: log, Format: "elb"},
		"to: \"1s\" is not after":  {Log: log, From: "2s", To: "1s"},
		"from: this is neither":    {Log: log, From: "2026-02-30T00:00:00Z"},
		"statuses: ":               {Log: log, Statuses: []string{"20"}},
		"pattern: it has no ${id}": {Log: log, Pattern: "/products/"},
	} {
		if got := shown(c); !strings.Contains(got, want) {
			t.Errorf("got %.200q, want %q", got, want)
		}
	}
}

func fuzzFormat(f *testing.F, name string) {
	f.Add([]byte(fixture(name)))
	f.Fuzz(func(t *testing.T, text []byte) {
		recognise(text, &settings{})
		format := must(formatNamed(name))
		reader := format.newReader(&settings{})
		for line := range bytes.Lines(text) {
			var r record
			why, _ := reader.read(line, &r)
			if why != accepted {
				continue
			}
			unsafe := bytes.ContainsFunc(r.path, func(c rune) bool { return c <= ' ' || c > '~' })
			if unsafe || format.keyed != (len(r.keys) > 0) || format.keyed == bytes.HasPrefix(r.path, []byte("/")) ||
				r.timed == format.list || r.nanos < 0 || r.status < 0 || r.status > 999 {
				t.Fatalf("%q gave %+v", line, r)
			}
		}
	})
}

func FuzzCombined(f *testing.F)   { fuzzFormat(f, "combined") }
func FuzzCloudFront(f *testing.F) { fuzzFormat(f, "cloudfront") }
func FuzzALB(f *testing.F)        { fuzzFormat(f, "alb") }
func FuzzJSON(f *testing.F)       { fuzzFormat(f, "json") }
func FuzzMonitor(f *testing.F)    { fuzzFormat(f, "monitor") }
func FuzzTwitter(f *testing.F)    { fuzzFormat(f, "twitter") }
func FuzzKeys(f *testing.F)       { fuzzFormat(f, "keys") }
