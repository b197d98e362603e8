package keyfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

func parse(text string, options Options) (*Table, error) {
	return read("f.csv", strings.NewReader(text), len(text), options)
}

// listed gives the ids in order, each with its percentage if it has one.
func listed(table *Table) string {
	var keys []string
	for row := range table.Len() {
		key := string(table.ID(row))
		if table.Weighted() {
			key += fmt.Sprintf("=%.4g", 100*table.Share(row))
		}
		keys = append(keys, key)
	}
	return strings.Join(keys, "|")
}

func savedFiles(t testing.TB) []string {
	paths, err := filepath.Glob("testdata/[a-z]*.*")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files: %v", err)
	}
	return paths
}

func TestOneSheetSavedInManyWays(t *testing.T) {
	for _, path := range savedFiles(t) {
		table, err := Load(path, Options{Column: "sku", Weight: "views"})
		if err != nil {
			t.Error(err)
			continue
		}
		got := fmt.Sprintf("%s %s|%s|%s", listed(table), table.Cell(0, 1), table.Cell(1, 1), table.Cell(2, 1))
		if want := `A-1=80|B-7=15|C-3=5 Café|Lamp, tall|27" screen`; got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

var (
	weighted = Options{Weight: "n"}
	headless = Options{Header: new(false)}
)

func TestReads(t *testing.T) {
	for _, c := range []struct {
		text    string
		options Options
		want    string
	}{
		{"k1\rk2\r\n\n k3\u200b \n\x1a", Options{}, "k1|k2|k3"},
		{"k1,\nk2,\n", Options{}, "k1|k2"},
		{"Best sellers\n\nProduct ID\n17\n18\n19\n20\n", Options{}, "17|18|19|20"},
		{"door\nkey\ntotal\nbolt\nred lock\n", Options{}, "door|key|total|bolt|red lock"},
		{"```csv\nsku\nk1\nk2\n```\n", Options{}, "k1|k2"},
		{"auth0|1\nauth0|2\n", Options{}, "auth0|1|auth0|2"},
		{"# orders\n#1001\n#1002\n", Options{}, "#1001|#1002"},
		{"home\nk1\nk2\n", headless, "home|k1|k2"},
		{"Artikel\nk1\nk2\n", Options{Header: new(true)}, "k1|k2"},
		{"52.5,13.4\n48.1,11.6\n", Options{Separator: "none"}, "52.5,13.4|48.1,11.6"},
		{"SKU\nname,sku\nx,k1\nname,sku\ny,k2\n", Options{Column: "sku"}, "k1|k2"},
		{",Product  ID\n0,k1\n1,k2\n", Options{Column: "product_id"}, "k1|k2"},
		{"sku,note\nk1,\"two\nlines\"\nk2\n", Options{}, "k1|k2"},
		{"id\n=\"007\"\n'008\n12E45\n10.100.200.100\n", Options{}, "007|008|12E45|10.100.200.100"},
		{"id\n1.0\nTotal\n", Options{Verbatim: true}, "1.0|Total"},
		{"   1 b\n   3 a\n", Options{Separator: "space", Header: new(false), Column: "2", Weight: "1"}, "a=75|b=25"},
		{"id,n\nc,1\nz,0\nb,1\na,2\n,4\n", weighted, "a=50|c=25|b=25|z=0"},
		{"id;n\na;1,500\nb;0,5\n", weighted, "a=75|b=25"},
		{"id;n\na;1.500\nb;500\n", Options{Weight: "n", Decimal: "comma"}, "a=75|b=25"},
		{"id;n\na;1,50,000\nb;$50'000.0\n", weighted, "a=75|b=25"},
		{"id;n\na;7,5E+03\nb;2 500 €\n", weighted, "a=75|b=25"},
	} {
		if table, err := parse(c.text, c.options); err != nil {
			t.Errorf("%q: %v", c.text, err)
		} else if got := listed(table); got != c.want {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestRefuses(t *testing.T) {
	for _, c := range []struct {
		text         string
		options      Options
		place, words string
	}{
		{"", Options{}, "file: f.csv: ", "no keys"},
		{"sku\n\n", Options{}, "file: f.csv: ", "no keys"},
		{"PK\x03\x04\x14\x00", Options{}, "f.csv:1:", "save the sheet as CSV"},
		{`["k1","k2"]`, Options{}, "f.csv:1:", "JSON"},
		{"sku\nk1\ncaf\xe9\n", Options{}, "f.csv:3:", "not UTF-8"},
		{"k\x001\x00\n\x00", Options{}, "f.csv:1:", "not UTF-8"},
		{"k1\nk\x1b2\n", Options{}, "f.csv:2:", `"k\x1b2"`},
		{"id\n17\n1.23E+11\n", Options{}, "f.csv:3:", "rounded"},
		{"id;n\n1,23E+11;1\n", Options{}, "f.csv:2:", "rounded"},
		{"id\n\"12,345\"\n", Options{}, "f.csv:2:", "formatted"},
		{"id\n12345.0\n", Options{}, "f.csv:2:", "formatted"},
		{"id\nk1\n2-Mar\n", Options{}, "f.csv:3:", "date"},
		{"id\nk1\n#N/A\n", Options{}, "f.csv:3:", "missing value"},
		{"id,n\na,1\nb,2\n\na,5\n", weighted, "f.csv:5:", "also on line 2"},
		{"Artikel\nk1\nk2\n", Options{}, "f.csv:1:", `column: "Artikel"`},
		{"  12 k1\n   3 k2\n", Options{}, "f.csv:1:", "separator: space"},
		{"k1,5\nk2,3\n", Options{}, "column: f.csv:1:", "header: false"},
		{"id,sku\n1,k1\n", Options{}, "column: f.csv:1:", "which of the columns"},
		{"sku,n\nk1,5\n", Options{Column: "skus"}, "column: f.csv:1:", `did you mean "sku"`},
		{"sku,SKU\nk1,5\n", Options{Column: "sku"}, "column: f.csv:1:", "both called"},
		{"k1,5\n", Options{Header: new(false), Column: "3"}, "column: f.csv: ", "1 to 2"},
		{"id,n\na,1,234\nb,1\n", weighted, "f.csv:2:", "3 cells"},
		{"id,n\na,1\nb;2\nc,3\n", Options{}, "f.csv:3:", "one separator"},
		{"id,name\na,x\n,y\n", Options{}, "f.csv:3:", "no id"},
		{"id,n\na,1\nSubtotal,1\nb,1\n", Options{}, "f.csv:3:", "total"},
		{"id,n\na,3\nb,2\nc,1\nYhteensä,6\n", weighted, "f.csv:5:", "sum of all"},
		{"id,n\na,1\n\"b,2\nc,3\n", weighted, "f.csv:3:", "quote"},
		{"id;n\na;1.234\nb;987\n", weighted, "f.csv:2:", "1.234 or 1234"},
		{"id;n\na;1.5\nb;2,5\n", weighted, "f.csv:3:", "one way"},
		{"id,n\na,-1\n", weighted, "f.csv:2:", "from 0 up"},
		{"id,n\na,1.2K\n", weighted, "f.csv:2:", "not a weight"},
		{"id,n\na,\nb,1\n", weighted, "f.csv:2:", "no weight"},
		{"id,n\na,0\n", weighted, "weight: f.csv: ", "add up to 0"},
		{"k1\n" + strings.Repeat("1", LongestID+1), Options{}, "f.csv:2:", "at most 1024"},
		{"k1\n" + strings.Repeat("1", 2*maxRowLength), Options{}, "f.csv:2:", "64 KiB"},
		{strings.Repeat("k1,", maxColumns+1), Options{}, "f.csv:1:", "columns"},
	} {
		_, err := parse(c.text, c.options)
		if got := fmt.Sprint(err); !strings.Contains(got, c.place) || !strings.Contains(got, c.words) || !strings.Contains(got, "; ") {
			t.Errorf("%.60q: got %s; want %s, %q and a remedy", c.text, got, c.place, c.words)
		}
	}
}

func TestRowsLeftOutAreNamed(t *testing.T) {
	table, err := parse("sku,n\nk1,2\nTotal,2\n\nExported on Monday\n", Options{})
	if err != nil {
		t.Fatal(err)
	}
	if w := table.Warnings(); listed(table) != "k1" || len(w) != 2 || !strings.HasPrefix(w[0], `f.csv:3: "Total 2"`) {
		t.Errorf("got %s, with warnings %q", listed(table), w)
	}
}

func TestLinesAreCountedBeyondTheHead(t *testing.T) {
	var text strings.Builder
	const keys = 2500
	for i := range keys {
		fmt.Fprintf(&text, "%0500d\r\n", i)
	}
	fmt.Fprintf(&text, "%0500d\r\n", 6)
	_, err := read("f.csv", iotest.HalfReader(strings.NewReader(text.String())), 0, Options{})
	if got := fmt.Sprint(err); text.Len() < headSize || !strings.Contains(got, "f.csv:2501:") || !strings.Contains(got, "line 7;") {
		t.Errorf("got %s", got)
	}
}

func TestReadsWhatACSVWriterWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text bytes.Buffer
		writer := csv.NewWriter(&text)
		writer.Comma, writer.UseCRLF = rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator"), rapid.Bool().Draw(t, "CRLF")
		rows := [][]string{{"note", "sku"}}
		for _, id := range rapid.SliceOfNDistinct(rapid.StringMatching(`k[a-c,;" é]{0,4}\d`), 1, 30, rapid.ID).Draw(t, "ids") {
			rows = append(rows, []string{rapid.StringMatching(`([a",;][a",;\t\n|]{0,5}b)?`).Draw(t, "note"), id})
		}
		if err := writer.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		table, err := parse(text.String(), Options{Column: "sku"})
		if err != nil || table.Len() != len(rows)-1 {
			t.Fatalf("%q: %v", &text, err)
		}
		for i, want := range rows[1:] {
			if row, found := table.Find([]byte(want[1])); !found || row != i || string(table.Cell(i, 0)) != want[0] {
				t.Fatalf("%q: row %d is %q, %q", &text, i, table.Cell(i, 0), table.ID(i))
			}
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, path := range savedFiles(f) {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text), "sku", "views", "", false, false)
	}
	f.Add("k1\nk2\n", "", "", "", false, false)
	f.Add(" 3 k1\n 1 k2\n", "2", "1", "space", true, true)
	f.Fuzz(func(t *testing.T, text, column, weight, between string, noHeader, verbatim bool) {
		options := Options{Column: column, Weight: weight, Separator: between, Verbatim: verbatim}
		if noHeader {
			options.Header = new(false)
		}
		table, err := parse(text, options)
		if err != nil {
			if p := problem.All(err)[0]; p.Key == "" || !strings.HasPrefix(p.Message, "f.csv:") || !strings.Contains(p.Message, "; ") {
				t.Fatalf("%v lacks a key, a place or a remedy", err)
			}
			return
		}
		var sum float64
		for i := range table.Len() {
			if row, found := table.Find(table.ID(i)); !found || row != i || len(table.ID(i)) == 0 {
				t.Fatalf("row %d, %q, is found at %d", i, table.ID(i), row)
			}
			if i > 0 && table.Share(i) > table.Share(i-1) {
				t.Fatalf("row %d is out of order", i)
			}
			sum += table.Share(i)
		}
		if table.Len() == 0 || table.Weighted() && !(math.Abs(sum-1) < 1e-9) {
			t.Fatalf("%d shares add up to %v", table.Len(), sum)
		}
	})
}

// The weights are in no order, so the time includes sorting.
func BenchmarkLoadFiveMillionKeys(b *testing.B) {
	const keys = 5_000_000
	file, err := os.Create(filepath.Join(b.TempDir(), "skus.csv"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	fmt.Fprintln(out, "sku,views,region")
	for i := range int64(keys) {
		fmt.Fprintf(out, "SKU-%09d,%d,eu-%d\n", i, i*7919%100_003, i%5)
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	var table *Table
	b.ReportAllocs()
	for b.Loop() {
		table, err = Load(file.Name(), Options{Column: "sku", Weight: "views"})
		if err != nil || table.Len() != keys {
			b.Fatal(err)
		}
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/float64(table.Len()), "B/key")
	runtime.KeepAlive(table)
}
