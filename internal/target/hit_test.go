package target

import (
	"bytes"
	"strings"
	"testing"
)

// oneHeader has a line for each part of its value, between | signs.
type oneHeader struct{ name, value string }

func (h oneHeader) PeekAll(name string) [][]byte {
	if !strings.EqualFold(name, h.name) {
		return nil
	}
	return bytes.Split([]byte(h.value), []byte("|"))
}

func TestPresets(t *testing.T) {
	for preset, c := range map[string]struct {
		header                string
		hits, misses, unknown []string
	}{
		"nginx": {
			"X-Cache-Status", []string{"HIT", "hit", "STALE", "UPDATING", "MISS|HIT"},
			[]string{"MISS", "EXPIRED", "REVALIDATED", "BYPASS", "HIT|MISS", "HIT, MISS"}, []string{"", "WHITE"},
		},
		"cloudflare": {"Cf-Cache-Status", []string{"HIT", "UPDATING"}, []string{"DYNAMIC", "REVALIDATED", "NONE/UNKNOWN"}, []string{"1"}},
		"cloudfront": {
			"X-Cache", []string{"Hit from cloudfront", "MISS|Hit from cloudfront"},
			[]string{"Miss from cloudfront", "RefreshHit from cloudfront", "Error from cloudfront"}, []string{"HIT"},
		},
		"fastly": {
			"X-Cache", []string{"HIT", "MISS, HIT", "HIT, MISS", "HIT-STALE"},
			[]string{"MISS", "MISS, MISS", "HITPASS"}, []string{"Hit from cloudfront"},
		},
		"varnish": {"X-Varnish", []string{"32770 3", "5|8 2"}, []string{"32770", "8 2|5", "8 2, 5"}, []string{"HIT ME"}},
		"cache-status": {
			"Cache-Status",
			[]string{"Edge; hit", "Edge;hit=?1;ttl=-4", "Origin; fwd=miss, Edge; hit", "Origin; fwd=miss|Edge; hit", `"A, B; fwd=x"; hit; key="a\",b"`},
			[]string{"Edge; fwd=stale; fwd-status=304", "Origin; hit, Edge; fwd=uri-miss", "Origin; hit|Edge; fwd=miss", "Edge; hit=?0", `Edge; detail="; hit"; fwd=miss`},
			[]string{"hit", `Edge; detail="; hit"`, ","},
		},
	} {
		for _, hit := range []Hit{{Preset: preset}, {Preset: preset, Test: Test{Field: Field{Header: "X-Other"}}}} {
			test, err := hit.presetTester()
			if err != nil {
				t.Fatal(err)
			}
			name := c.header
			if hit.Header != "" {
				name = hit.Header
			}
			check := func(values []string, wantHit, wantKnown bool) {
				for _, value := range values {
					if hit, known := test(&Message{Headers: oneHeader{name, value}}); hit != wantHit || known != wantKnown {
						t.Errorf("%s, %s: %s gave hit %t, known %t", preset, name, value, hit, known)
					}
				}
			}
			check(c.hits, true, true)
			check(c.misses, false, true)
			check(c.unknown, false, false)
		}
	}
}

func FuzzHitPresets(f *testing.F) {
	for _, seed := range []string{"HIT", "MISS, HIT-STALE", "Hit from cloudfront", "5 3", `a; fwd=miss, "b,\""; hit=?1`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, p := range presets {
			if hit, known := p.judge(text); hit && !known {
				t.Errorf("%s sees a hit in a value that it does not know", name)
			}
		}
	})
}
