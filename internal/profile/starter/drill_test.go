package starter

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

func TestEveryDrillBecomesAProfileForAnotherSystem(t *testing.T) {
	learnt, err := FromRequest("http://localhost:8080/items/SKU-900", nil, "keys.txt")
	if err != nil {
		t.Fatal(err)
	}
	learnt.Learn(http.Header{"X-Varnish": {"1"}}, []byte(`{"cents": 1}`), unredacted)
	for _, name := range builtin.Names() {
		drill, err := profile.Load(name, profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, draft := range []*Draft{nil, learnt} {
			text, err := FromDrill(name, draft)
			if err != nil {
				t.Fatal(err)
			}
			p, err := profile.Parse(name+".yaml", text, profile.Options{})
			switch {
			case err != nil:
				t.Errorf("%v in\n%s", err, text)
			case p.Shop != nil, fmt.Sprint(p.Assertions) != fmt.Sprint(drill.Assertions), len(p.Chaos) != len(drill.Chaos), p.PeakRate() != drill.PeakRate():
				t.Errorf("%s is not the same drill:\n%s", name, text)
			case (draft == nil || len(p.Chaos) > 0) && (connect.Permissions{}).Check(p) == nil:
				t.Errorf("%s would run before its placeholders are filled in:\n%s", name, text)
			}
		}
	}
}
