package target

import (
	"strings"
	"testing"
)

func hasPrice(body string) bool {
	find, _ := Field{JSON: "price"}.Finder()
	_, found := find(&Message{Body: []byte(body)})
	return found
}

func TestOnlyAWholeJSONDocumentHasAValue(t *testing.T) {
	for body, want := range map[string]bool{
		` {"price":1}` + "\n":                          true,
		"\ufeff" + `{"price":1}`:                       true,
		`)]}',` + "\n" + `{"price":1}`:                 true,
		`/**/ show.it({"price":1});`:                   true,
		`{"price":1,"rating":NaN}<!-- cached -->`:      true,
		`<html><script>x = {"price":0}</script>`:       false,
		`<script>track({"price":0})</script>`:          false,
		`upstream failed, and last said {"price":0}`:   false,
		strings.Repeat("<p>", 100) + `{"price":0}`:     false,
		`{"price":1,"note":"<html>cut off here</html>`: false,
	} {
		if hasPrice(body) != want {
			t.Errorf("%s: a value is found: %t", body, !want)
		}
	}
}

func TestJSONCutAnywhereHasNoValue(t *testing.T) {
	for _, whole := range []string{
		`{"price":1250,"a":{"b":[1,{"c":"}]}\"}\\"}]},"d":"{"}`,
		`{"price":1250,"reviews":[` + strings.Repeat(`{"stars":[4],"text":"{good}"},`, 40) + `{}]}`,
		`{"price":1250,"reviews":[` + strings.Repeat(`{"stars":[4],"text":"sad :-{"},`, 40) + `{}]}`,
	} {
		for length := range len(whole) + 1 {
			if hasPrice(whole[:length]) != (length == len(whole)) {
				t.Errorf("wrong for %s", whole[:length])
			}
		}
	}
}
