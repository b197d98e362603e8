package secrets

import (
	"slices"
	"strings"
	"testing"
)

func TestHiddenInputsAreFoundHoweverTheyAreWritten(t *testing.T) {
	for page, want := range map[string][]string{
		`<input type="hidden" name="q" value="z&amp;7">`:   {"z&7"},
		`<INPUT VALUE=z7 NAME=q TYPE=HIDDEN>`:              {"z7"},
		`<input title="a>b" type='hidden' value='z7'/>`:    {"z7"},
		`{"form": "<input type=\"hidden\" value=\"z7\">"}`: {"z7"},
		`<input name="note" value="a hidden z7">`:          nil,
	} {
		if got, masked := HiddenValues(page), MaskFields(page); !slices.Equal(got, want) || strings.Contains(masked, "7") != (want == nil) {
			t.Errorf("%s: got %q and %s", page, got, masked)
		}
	}
}

func TestMaskWordsLeavesLongerWordsAndNumbers(t *testing.T) {
	long := strings.Repeat("some prose ", 20)
	for text, want := range map[string]string{
		"t=a%2Bb&u=1":         "t=[secret]&u=[secret]",
		"127.0.0.1 h1 1.5 12": "127.0.0.1 h1 1.5 12",
		"It is 1.":            "It is [secret].",
		"cut: " + long[:100]:  "cut: [secret]",
	} {
		if got := MaskWords(text, []string{"a+b", "1", long, ""}); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}
