package workloads

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

func openText(t *testing.T, text, weight string) *Catalog {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	catalog, err := Keys{File: path, Options: keyfile.Options{Weight: weight}}.Open()
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

const sheet = "sku,views,region\nc,10,us\nnever,0,us\na,60,eu\nb,30,asia\n"

func TestAFilesKeysAreRankedByWeight(t *testing.T) {
	catalog := openText(t, sheet, "views")
	if rank, found := catalog.Rank("c"); !found || rank != 3 || catalog.ID(1) != "a" || catalog.Len() != 4 {
		t.Errorf("c has rank %d of %d, and the first is %s", rank, catalog.Len(), catalog.ID(1))
	}
	if rank, found := catalog.Rank("C"); found || rank != 0 {
		t.Errorf("an absent key has rank %d", rank)
	}
	region := slices.Index(catalog.Columns(), "region")
	for rank, want := range map[int64]string{2: "asia", 0: "eu", 5: "eu"} {
		if got := catalog.AppendColumn(nil, rank, region); string(got) != want {
			t.Errorf("rank %d is in %s, want %s", rank, got, want)
		}
	}
}

func TestZipfFollowsWeights(t *testing.T) {
	catalog := openText(t, sheet, "views")
	w := Workload{Name: "w", Type: Zipf, Exponent: 1, Rate: 10_000, Arrivals: Even}
	observed := make([]float64, 4)
	for _, request := range drain(t, w, Options{Catalog: catalog, Duration: second}) {
		observed[request.rank-1]++
	}
	wantFit(t, observed[:3], []float64{6000, 3000, 1000})
	wantNear(t, "reads of a key without weight", observed[3], 0, 0)
	wantNear(t, "the steady rate of b", SteadyRate([]Workload{w, w}, catalog, 2)(2), 12_000, 1e-6)

	w.Exponent = 0.8
	wantProblem(t, w.Validate(catalog, second), "exponent", "keys.weight")
}

func TestAliasTablesKeepEveryShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := append(rapid.SliceOfN(rapid.IntRange(0, 1000), 0, 50).Draw(t, "weights"), 1)
		slices.Sort(weights)
		slices.Reverse(weights)
		sum := 0
		for _, weight := range weights {
			sum += weight
		}
		share := func(i int) float64 { return float64(weights[i]) / float64(sum) }
		got := make([]float64, len(weights))
		for i, entry := range newAliasTable(len(weights), share) {
			got[i] += float64(entry.stay) / float64(len(got))
			got[entry.alias] += (1 - float64(entry.stay)) / float64(len(got))
		}
		for i := range got {
			if miss := got[i] - share(i); miss*miss > 1e-12 || weights[i] == 0 && got[i] != 0 {
				t.Fatalf("entry %d has %v, want %v", i, got[i], share(i))
			}
		}
	})
}

func TestKeysComeFromOnePlace(t *testing.T) {
	for key, keys := range map[string]Keys{
		"count":  {File: "f.csv", Count: 5},
		"format": {File: "f.csv", Format: "k${n}"},
		"file":   {Count: 5, Options: keyfile.Options{Column: "sku"}},
	} {
		_, err := keys.Open()
		wantProblem(t, err, key, "file")
	}
	catalog := openText(t, sheet, "")
	wantProblem(t, Workload{Name: "w", Type: HotKey, Rate: 1, Key: "d"}.Validate(catalog, second), "key", "not in the key file")
	wantProblem(t, Workload{Name: "w", Type: HotKey, Rate: 1, Key: "a", Absent: true}.Validate(catalog, second), "key", "is in the key file")
}

func TestDrawingFromAFileAllocatesNothing(t *testing.T) {
	catalog := openText(t, sheet, "views")
	for _, w := range []Workload{{Type: Zipf, Rate: 1000}, {Type: Enumeration, Pattern: "uuid", Rate: 1000}} {
		stream, request, cell := w.Stream(Options{Catalog: catalog, Duration: second}), Request{}, make([]byte, 0, 8)
		if n := testing.AllocsPerRun(100, func() { stream.Next(&request); cell = catalog.AppendColumn(cell[:0], request.Rank, 2) }); n > 0 {
			t.Errorf("%s allocates %v times a request", w.Type, n)
		}
	}
}
