package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
)

// stranger is a service that is not the shop, and whose staleness is known exactly.
// An item's number says how long after a write it still shows the value before it.
type stranger struct {
	mu      sync.Mutex
	items   map[string]strangerItem
	queries int
	// documents are replaced whole, as REST has it.
	documents map[string]string
}

type strangerItem struct {
	value, previous string
	written         time.Time
}

var staleAtAge = map[string]func(age time.Duration) bool{
	"2": func(age time.Duration) bool { return age < 1500*time.Millisecond },
	"3": func(age time.Duration) bool { return age > 300*time.Millisecond && age < 2*time.Second },
	"4": func(time.Duration) bool { return true },
	"5": func(age time.Duration) bool { return age < time.Minute },
}

// stranger starts the service and sets $URL.
func cmdStranger(ts *testscript.TestScript, _ bool, _ []string) {
	s := &stranger{items: map[string]strangerItem{}, documents: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /items/{id}", s.read)
	routes.HandleFunc("POST /items/{id}", s.write)
	routes.HandleFunc("GET /truth/{id}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, s.item(r).value) })
	routes.HandleFunc("GET /documents/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, cmp.Or(s.documents[r.PathValue("id")], `{"cents":49,"title":"Kettle"}`))
	})
	routes.HandleFunc("PUT /documents/{id}", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.documents[r.PathValue("id")] = string(body)
	})
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "queries_total", s.queries) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		routes.ServeHTTP(w, r)
	}))
	ts.Defer(server.Close)
	ts.Setenv("URL", server.URL)
}

func (s *stranger) item(r *http.Request) strangerItem {
	if item, written := s.items[r.PathValue("id")]; written {
		return item
	}
	return strangerItem{value: "49", previous: "49"}
}

func (s *stranger) read(w http.ResponseWriter, r *http.Request) {
	item := s.item(r)
	if stale := staleAtAge[r.PathValue("id")]; stale != nil && stale(time.Since(item.written)) {
		item.value = item.previous
	}
	s.queries++
	w.Header().Set("Served-By", "cache "+r.Header.Get("Authorization"))
	fmt.Fprintf(w, `{"item": {"cents": %s.0}}`, item.value)
}

// write refuses to put item 6 back, so that a restore can fail.
func (s *stranger) write(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	value := strings.TrimSuffix(gjson.GetBytes(body, "cents").Raw, ".0")
	if r.PathValue("id") == "6" && value == "49" {
		http.Error(w, "locked", http.StatusLocked)
		return
	}
	s.items[r.PathValue("id")] = strangerItem{value, s.item(r).value, time.Now()}
}

// fetch URL prints the body of a GET. With a second argument, it waits until the body is something else.
func cmdFetch(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(args[0])
		ts.Check(err)
		body, err := io.ReadAll(response.Body)
		ts.Check(err)
		ts.Check(response.Body.Close())
		if len(args) == 1 || string(body) != args[1] {
			fmt.Fprintln(ts.Stdout(), string(body))
			return
		}
	}
	ts.Fatalf("%s stayed at %s", args[0], args[1])
}
