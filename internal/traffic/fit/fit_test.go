package fit

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
)

func load(t *testing.T, traffic *Traffic) (p *profile.Profile, written string) {
	t.Helper()
	folder := t.TempDir()
	source, keys := traffic.Profile("keys #1.csv")
	if keys != nil {
		if err := os.WriteFile(filepath.Join(folder, "keys #1.csv"), keys, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := profile.Parse(filepath.Join(folder, "fitted.yaml"), source, profile.Options{})
	if err != nil {
		t.Fatalf("%v in\n%s", err, source)
	}
	return p, string(source) + string(keys)
}

func TestHitRatiosAreThoseOfARealLRU(t *testing.T) {
	reads := zipfReads(1, 0.8, 300, 5000, 5000)
	got := described(t, writeLog(t, reads), maxTracked)
	if len(got.HitRatios) != 6 {
		t.Fatalf("got %v, want sizes from 10 to 500", got.HitRatios)
	}
	for _, h := range got.HitRatios {
		var cache []string
		hits := 0.0
		for _, r := range reads {
			if i := slices.Index(cache, r.path); i >= 0 {
				cache, hits = slices.Delete(cache, i, i+1), hits+1
			}
			cache = append(cache, r.path)
			cache = cache[max(0, len(cache)-int(h.Entries)):]
		}
		near(t, fmt.Sprint("the hit ratio at ", h.Entries), h.Ratio, hits/5000, 1e-9)
	}
}

func TestSaysWhenTheLawDoesNotApply(t *testing.T) {
	twoTiers := writeLog(t, zipfReads(1, 0, 50, 5000, 20), zipfReads(2, 0, 1000, 3000, 20))
	for want, got := range map[string]*Traffic{
		"not Zipf": described(t, twoTiers, maxTracked),
		"too thin": described(t, writeLog(t, zipfReads(1, 1, 1000, 200, 20)), maxTracked),
	} {
		if _, written := load(t, got); !strings.Contains(got.Text(), want) || !strings.Contains(written, want) {
			t.Errorf("want %q in the profile and in\n%s", want, got.Text())
		}
	}
}

func TestProfilePlansTheLoggedReads(t *testing.T) {
	got := described(t, writeLog(t,
		zipfReads(1, 1, 1000, 6000, 60),
		zipfReads(2, 1, 1000, 2000, 10),
		spread(2000, 20, 30, 200, func(int) string { return product(76) }),
		spread(1000, 40, 50, 200, product),
		spread(600, 0, 60, 404, func(i int) string { return product(5000 + i%300) }),
	), maxTracked)
	p, written := load(t, got)
	want := map[string]float64{"steady": 8000, "surge-1": 2000, "scan-1": 1000, "absent-once": 300, "absent-again": 300}
	if len(p.Workloads) != len(want) || got.Pattern != "/products/${id}" || !strings.Contains(written, `key: "77"`) || p.Keys.Count != 1000 {
		t.Fatalf("got\n%s\n%s", got.Text(), written)
	}
	for _, w := range p.Workloads {
		near(t, w.Name, w.Expected(p.Catalog(), p.Duration, 1, 0, p.Duration), want[w.Name], 0.1*want[w.Name])
	}
	near(t, "the opening rush", p.Workloads[0].Expected(p.Catalog(), p.Duration, 1, 0, p.Duration/6), 3000, 100)
}

func TestSecretsAndTricksReachNoOutput(t *testing.T) {
	paths := []string{
		"/a?token=hunter2", "/b;jsessionid=hunter2", "http://shop.example/c", "/ip/198.51.100.7",
		"/session/hunter2hunter2", "/users/bob@mail.example", "/a,b", "/${env:HOME}",
	}
	keys := "key:1\n=cmd()\n@SUM(A1)\nsession:hunter2hunter2\nrate:198.51.100.7\nrate:2001:db8::7\nx\u202ey\nhttps://shop.example/?q=hunter2\na\"b,c\n*x:{y}\n"
	listed := logOf(t, []byte(keys))
	listed.Format = "keys"
	for kept, got := range map[string]*Traffic{
		"/a,b":   described(t, writeLog(t, spread(80, 0, 8, 200, func(i int) string { return paths[i%len(paths)] })), maxTracked),
		"a\"b,c": described(t, listed, maxTracked),
	} {
		p, written := load(t, got)
		encoded, err := json.Marshal(got)
		if _, found := p.Catalog().Rank(kept); err != nil || !found {
			t.Errorf("%q is not a key (%v) in\n%s", kept, err, written)
		}
		for _, secret := range []string{"hunter2", "203.0.113", "198.51", "db8", "alice", "bob", "shop.example", "=cmd", "@SUM", "\u202e", "${env"} {
			if all := got.Text() + written + string(encoded); strings.Contains(all, secret) {
				t.Errorf("%q is in\n%s", secret, all)
			}
		}
	}
}

func TestSmallLogsGiveProfilesThatLoad(t *testing.T) {
	for _, reads := range [][]request{
		spread(1, 0, 1, 200, product),
		spread(30, 0, 3, 404, product),
		spread(300, 0, 3, 200, product),
		spread(5, 0, 30*24*3600, 200, product),
	} {
		got := described(t, writeLog(t, reads), maxTracked)
		load(t, got)
		if _, err := json.Marshal(got); err != nil || got.Keys != int64(len(reads)) {
			t.Errorf("%v in\n%s", err, got.Text())
		}
	}
}
