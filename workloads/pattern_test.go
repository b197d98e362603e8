package workloads

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPatternsGiveMatchingAbsentIDsOnce(t *testing.T) {
	const uuid = `[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`
	for _, c := range []struct{ keys, pattern, want string }{
		{"0b9f3c52-7d1e-4a6b-9c3d-5e8f7a1b2c4d", "", uuid},
		{"0B9F3C52-7D1E-4A6B-9C3D-5E8F7A1B2C4D", "", strings.ToUpper(uuid)},
		{"k1", "UUID", uuid},
		{"7\n1234", "", `[1-9]\d{8}`},
		{"007\n123", "", `\d{3}`},
		{"4006381333931", "digits", `\d{13}`},
		{"k1", `^SKU-[A-Z]{3}\d{6}$`, `SKU-[A-Z]{3}\d{6}`},
		{"k1", `(?i)sk[a-z]+`, `[sS][kK][a-zA-Z]{1,9}`},
		{"k1", `é.[^/]{20}`, `é[!-~][!-.0-~]{20}`},
		{"k100\nk555", `k\d{3}`, `k\d{3}`},
	} {
		catalog, want := openText(t, c.keys, ""), regexp.MustCompile("^"+c.want+"$")
		w, seen := Workload{Name: "bot", Type: Enumeration, Pattern: c.pattern, Rate: 998, Arrivals: Even}, map[string]bool{}
		for _, request := range drain(t, w, Options{Catalog: catalog, Duration: second}) {
			if _, exists := catalog.Rank(request.id); exists || seen[request.id] || !want.MatchString(request.id) {
				t.Fatalf("%q among %q gave %q", c.pattern, c.keys, request.id)
			}
			seen[request.id] = true
		}
		wantNear(t, "ids", float64(len(seen)), 998, 0)
	}
}

// A sharded target must see enumerated ids on all of its shards, whichever part it shards by.
func TestEveryDigitOfAUUIDIsDrawnEvenly(t *testing.T) {
	w := Workload{Name: "bot", Type: Enumeration, Pattern: "uuid", Rate: 4800, Arrivals: Even}
	all := drain(t, w, Options{Catalog: open(t, 10, ""), Duration: second})
	for _, place := range []int{0, 7, 22, 24, 25, 26, 35} {
		observed := make([]float64, 16)
		for _, request := range all {
			observed[strings.IndexByte("0123456789abcdef", request.id[place])]++
		}
		wantFit(t, observed, evenly(4800, 16))
	}
}

func TestALanguageIsWhatItsExpressionMatches(t *testing.T) {
	words := []string{""}
	for i := 0; len(words[i]) < 6; i++ {
		words = append(words, words[i]+"a", words[i]+"b", words[i]+"c")
	}
	part := rapid.SampledFrom([]string{"a", "b?", "[ab]", "(a|ab)", "[bc]{0,2}", "(a|b|)", "(ab|[ab]c)", "^", "$", "|"})
	rapid.Check(t, func(t *rapid.T) {
		expression := strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts"), "")
		whole, want := regexp.MustCompile("^(?:"+expression+")$"), map[string]bool{}
		for _, word := range words[1:] {
			if whole.MatchString(word) {
				want[word] = true
			}
		}
		ids, err := compileLanguage(expression)
		if len(want) == 0 && err != nil {
			return
		}
		if err != nil || ids.size() != uint64(len(want)) {
			t.Fatalf("%s: %v, %v; want %d ids", expression, ids, err, len(want))
		}
		for index := range ids.size() {
			delete(want, string(ids.appendAt(nil, index, 1)))
		}
		if len(want) > 0 {
			t.Fatalf("%s never gives %v", expression, want)
		}
	})
}

func TestOverlappingPatternsNeverRepeatEvenWhenIDsRunOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := Options{Catalog: open(t, 50, "k${n:2}"), Duration: second, Scale: 20, Seed: rapid.Uint64().Draw(t, "seed")}
		for i, pattern := range rapid.SliceOfN(rapid.SampledFrom([]string{"", `k\d\d`, `k\d{1,3}`, `[jk]0?\d`}), 1, 3).Draw(t, "patterns") {
			options.Workloads = append(options.Workloads, Workload{Name: fmt.Sprint("bot", i), Type: Enumeration, Pattern: pattern, Rate: 10})
		}
		seen := map[string]bool{}
		for _, w := range options.Workloads {
			for _, request := range drain(t, w, options) {
				if _, exists := options.Catalog.Rank(request.id); exists || seen[request.id] {
					t.Fatalf("%s exists or came twice", request.id)
				}
				seen[request.id] = true
			}
		}
	})
}

func TestPatternsRefused(t *testing.T) {
	catalog := openText(t, "k1\nk2\n", "")
	for pattern, words := range map[string]string{
		"":                    "add pattern",
		`k[12]`:               "exist",
		`k\d`:                 "only 8",
		`k(\d`:                "missing closing )",
		`\bk`:                 `\b`,
		`\n`:                  "no id matches",
		`\d{300}`:             "256 characters",
		`((((a*)*)*)*)*`:      "intricate",
		`[ab]{0,20}a[ab]{20}`: "intricate",
	} {
		w := Workload{Name: "bot", Type: Enumeration, Pattern: pattern, Rate: 100}
		wantProblem(t, w.Validate(catalog, second), "pattern", words)
	}
	w := Workload{Name: "bot", Type: Enumeration, Pattern: `k\d`, Rate: 8}
	if got := w.Warnings(catalog, second, 10); len(got) != 1 || !strings.Contains(got[0], "only 8") {
		t.Errorf("at ten times the rate, the warnings are %q", got)
	}
}
