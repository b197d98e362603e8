package engine

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/undo"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const cartProfile = `
personas: {anna: {headers: {Cookie: sid=login-of-a}}, ben: {headers: {Cookie: sid=login-of-b}, private: [cart-of-b]}}
workloads:
  - {name: reads, type: hot-key, key: k7, rate: 20/s, read: product, personas: [anna, ben]}
  - {name: edit, type: write, key: k7, at: 1s, personas: [ben]}
assertions: [{metric: stale_window, max: 1s}, {metric: lost_writes, max: 0}]
`

func TestAPersonasOwnDataIsCheckedAndRestoredAsThatPersona(t *testing.T) {
	for apart, stale := range map[string]assertions.Verdict{"true": assertions.Pass, "": assertions.Fail} {
		carts := []string{"", "11", "22"}
		s := scripted{behave: func(_ *scripted, request *target.Request, reply *target.Reply) bool {
			switch {
			case request.Persona == 0:
				reply.Fate, reply.Status = results.Unexpected, http.StatusUnauthorized
			case request.Write:
				carts[request.Persona] = string(request.Value)
			default:
				reply.Value, reply.HasValue = append(reply.Value, carts[request.Persona]...), true
			}
			return true
		}}
		var set []string
		if apart != "" {
			set = []string{"target.writes.price.per_persona=" + apart}
		}
		o := s.run(t, cartProfile, append(set, withStore...)...)
		if o.Results[0].Verdict != stale || o.Results[1].Verdict != assertions.Pass || o.End.Restored != 1 || carts[1] != "11" || carts[2] != "22" {
			t.Errorf("per_persona %q: %+v; carts %q", apart, o.Results, carts)
		}
	}
}

func TestSeveralWritersOfAKeyMustShareIt(t *testing.T) {
	for says, set := range map[string]string{
		"per_persona: false": "seed=1",
		"only one's data":    "target.writes.price.per_persona=true",
		"<nil>":              "target.writes.price.per_persona=false",
	} {
		_, err := profile.Parse("p.yaml", []byte(routes+cartProfile), profile.Options{Set: []string{set, "workloads.edit.personas=[anna, ben]"}})
		if !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestUndoRestoresAsThePersonaOrNotAtAll(t *testing.T) {
	got := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"price": %d}`, 23-len(got))
			return
		}
		body, _ := io.ReadAll(r.Body)
		got <- r.Header.Get("Cookie") + string(body)
	}))
	defer server.Close()
	p, err := profile.Parse("p.yaml", []byte(routes+cartProfile), profile.Options{Set: []string{"target.url=" + server.URL}})
	if err != nil {
		t.Fatal(err)
	}
	masked, whole, err := p.ConnectionsYAML()
	if err != nil || strings.Contains(masked, "-of-") {
		t.Fatal(err, masked)
	}
	for text, restored := range map[string]int{masked: 0, whole: 1} {
		pending := &journal.Pending{Header: journal.Header{Format: 1}, Keys: []journal.Key{{KeyID: journal.KeyID{ID: "k7", Route: "price"}, Original: "22", Persona: "ben"}}}
		connections, err := profile.ParseConnections(t.TempDir(), text, pending, profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		j, err := journal.Create(t.TempDir(), journal.Header{})
		if err != nil {
			t.Fatal(err)
		}
		left, err := undo.Journal(connections, j, pending, connect.Access{Say: func(string) {}})
		_ = j.Close()
		if err != nil || len(left.Keys) != 1-restored || len(got) != restored || restored == 1 && <-got != `sid=login-of-b{"price": 22}` {
			t.Errorf("want %d restored: %v, %v", restored, err, left)
		}
	}
}
