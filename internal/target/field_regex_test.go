package target

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func anyOf(random *rand.Rand, most int, choices ...string) (text string) {
	for range random.IntN(most + 1) {
		text += choices[random.IntN(len(choices))]
	}
	return text
}

func TestSweepShortcutsAgainstPackageRegexp(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "ab", "B", "k", "s", "<", ">", " ", "é", "1", `\n`, `\x{FFFD}`, "(?i)", "(?-i)", "(?s)", "(?m)", "(?U)", `\b`, `\B`, "^", "$",
		".", ".*", ".*?", `\d+`, `\s*`, `\w*`, "[^>]*", "[aA]", "a?", "(?:ab|b)", "(?:a<)+", "b{2}", "(?:a|)*", "|"}
	letters := []string{"a", "A", "b", "B", "ab", "k", "K", "\u212a", "s", "\u017f", "<", ">", "\x1c", " ", "\x00", "\n", "é", "É", "\xc3", "\xa9", "1", "23"}
	matches, misses := 0, 0
	for range 3000 {
		expression := anyOf(random, 1, "(?i)") + anyOf(random, 3, parts...) + "(" + anyOf(random, 2, parts...) + ")" + anyOf(random, 2, parts...) + anyOf(random, 1, "", "", `\Qa`)
		pattern := regexp.MustCompile(expression)
		s := newShortcut(pattern)
		for i := 0; i < 20 && s != nil; i++ {
			text := anyOf(random, 60, letters...)
			got, want := s.match(pattern, text), pattern.FindStringSubmatchIndex(text)
			if len(got) != len(want) || want != nil && !slices.Equal(got[1:], want[1:]) {
				t.Fatalf("%s in %q: %v, want %v", expression, text, got, want)
			}
			if want == nil {
				misses++
			} else {
				matches++
			}
		}
	}
	if min(matches, misses) < 5000 {
		t.Errorf("only %d matches and %d misses took a shortcut", matches, misses)
	}
}

func TestALiteralIsFoundWhereverItStands(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		literal := "a" + anyOf(random, 24, "a", "B", "c")
		text := anyOf(random, 20, "A", "b", "c", literal[1:]) + anyOf(random, 2, strings.ToUpper(literal)) + anyOf(random, 6, "a", "b")
		got, want := newLiteralFinder([]byte(literal)).next(text, 0), strings.Index(strings.ToLower(text), strings.ToLower(literal))
		if got != want {
			t.Fatalf("%q in %q: %d, want %d", literal, text, got, want)
		}
	}
}

func TestAShortcutGoesByTheMostTellingLiteral(t *testing.T) {
	for expression, want := range map[string]string{
		`(?i)<SPAN class="price">(\d+)`: `="price">`,
		`class="price">(\d+)`:           `class="price">`,
		`<h1>(\d+)`:                     "",
		`(\d+) items`:                   " items",
		`\bTotal: (\d+)`:                "total: ",
		`(?i)<h1>(.*)</header>`:         "<h1>",
		`(?i)price (\d+)|cost`:          "",
		`(\d+)`:                         "",
	} {
		var got string
		if s := newShortcut(regexp.MustCompile(expression)); s != nil {
			got = string(s.literal.text)
		}
		if got != want {
			t.Errorf("%s goes by %q, want %q", expression, got, want)
		}
	}
}

// Each of the 5,000 tries reads to the end, so without a budget this would take over ten seconds.
func TestAShortcutGivesUpOnTriesThatReadFar(t *testing.T) {
	text := "." + strings.Repeat("<div>.....", 5000) + "\n<DIV>7!"
	if got := findIn(t, pageOf(text), Field{Regex: `(?i)<div>.*(\d)!`}); got != "7" {
		t.Errorf("found %q", got)
	}
}
