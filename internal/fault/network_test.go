package fault_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/netprobe"
	"github.com/cachedrill/cachedrill/internal/system/toxiproxy"
)

var everyToxic = map[string]fault.Network{
	"latency":   {Latency: 200 * ms, Jitter: 50 * ms},
	"bandwidth": {Bandwidth: 50},
	"timeout":   {Toxic: "timeout"},
	"reset":     {Toxic: "reset"},
}

// withToxiproxy is all that another process has when it removes a toxic.
var withToxiproxy = control.System{Toxiproxy: toxiproxy.Client{}}

func removal(t *testing.T, server, proxy, name string) fault.Undo {
	return parseUndo(t, fmt.Sprintf(`{"remove_toxic":{"server":%q,"proxy":%q,"name":%q}}`, server, proxy, name))
}

// proxied is a server behind a real Toxiproxy, which has a toxic of someone else's.
type proxied struct {
	api             *testservers.Toxiproxy
	direct, through string
	system          control.System
}

func behindToxiproxy(t *testing.T, direct string) *proxied {
	t.Helper()
	api, err := testservers.StartToxiproxy(t.Context())
	keep(t, api, err)
	u, err := url.Parse(direct)
	if err != nil {
		t.Fatal(err)
	}
	listen, err := api.AddProxy(t.Context(), "app", u.Host)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := api.Call(t.Context(), http.MethodPost, "/proxies/app/toxics", `{"name": "theirs", "type": "latency", "attributes": {"latency": 1}}`); err != nil {
		t.Fatal(err)
	}
	prober := netprobe.New(func(string) (string, error) { return "s3cret", nil })
	keep(t, prober, nil)
	through := strings.NewReplacer(u.Host, listen, "s3cret", "${env:PASSWORD}").Replace(direct)
	return &proxied{api, direct, through, control.System{Network: prober, Toxiproxy: toxiproxy.Client{}}}
}

func (p *proxied) step(name string, keys fault.Network, at, length time.Duration) fault.Step {
	s := step(name, "network", at, length)
	s.Network = keys
	s.Toxiproxy, s.Proxy, s.Through = p.api.URL, "app", p.through
	return s
}

// changed reports whether the proxy's toxics are anything but the one that was there.
func (p *proxied) changed(t *testing.T) bool {
	reply, err := p.api.Call(t.Context(), http.MethodGet, "/proxies/app/toxics", "")
	var toxics []struct{ Name string }
	return err != nil || json.Unmarshal(reply, &toxics) != nil || len(toxics) != 1 || toxics[0].Name != "theirs"
}

func pageServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 4000)) }))
	t.Cleanup(server.Close)
	return server.URL + "/page"
}

func TestRealToxics(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"http": pageServer,
		"valkey": func(t *testing.T) string {
			server, err := servers.StartValkey(t.Context(), "--requirepass", "s3cret")
			keep(t, server, err)
			return "redis://:s3cret@" + server.Addr()
		},
		"postgresql": func(t *testing.T) string {
			postgres, err := servers.StartPostgres(t.Context())
			keep(t, postgres, err)
			return postgres.PrimaryDSN
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := behindToxiproxy(t, start(t))
			for name, keys := range everyToxic {
				undoMidway(t, p.system, p.step(name, keys, 0, 15*second), func() control.System { return withToxiproxy }, func() bool { return p.changed(t) })
			}
		})
	}
}

func TestRealToxicThatIsNotOnThePathIsNotConfirmed(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	page := pageServer(t)
	p := behindToxiproxy(t, page)
	var steps []fault.Step
	for name, keys := range everyToxic {
		if _, err := p.api.AddProxy(t.Context(), name, strings.Split(page, "/")[2]); err != nil {
			t.Fatal(err)
		}
		steps = append(steps, with(p.step(name, keys, 0, 1600*ms), func(s *fault.Step) { s.Proxy, s.Through = name, p.direct }))
	}
	got := runReal(t, p.system, steps...)
	for name := range everyToxic {
		if s := got[name]; s.Confirmed || !s.Undone || s.Measured == "" {
			t.Errorf("got %+v", s)
		}
	}
}

func TestRealToxicsStack(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	p := behindToxiproxy(t, pageServer(t))
	steady := fault.Network{Latency: 100 * ms}
	got := runReal(t, p.system, p.step("a", steady, 0, 4*second), p.step("b", steady, 1500*ms, 2*second), p.step("c", everyToxic["reset"], 3400*ms, 2*second))
	for _, name := range []string{"a", "b", "c"} {
		wantClean(t, got[name])
	}
	if p.changed(t) {
		t.Error("the toxics are not as they were")
	}

	good := p.step("a", steady, 0, 9*second)
	for want, steps := range map[string][]fault.Step{
		`1.at: step "t" acts on the proxy`:             {p.step("t", everyToxic["timeout"], 0, 9*second), p.step("b", steady, 5*second, 9*second)},
		`1.at: step "j" acts on the proxy`:             {p.step("j", everyToxic["latency"], 0, 9*second), p.step("b", steady, 5*second, 9*second)},
		`0.proxy: there is no proxy "ap"`:              {with(good, func(s *fault.Step) { s.Proxy = "ap" })},
		"0.proxy: the answer is not Toxiproxy's":       {with(good, func(s *fault.Step) { s.Toxiproxy = p.direct })},
		"0.through: this is not a URL":                 {with(good, func(s *fault.Step) { s.Through = "localhost:6379" })},
		"0.through: the path does not work before the": {p.step("b", fault.Network{Bandwidth: 5000}, 0, 9*second)},
	} {
		_, err := fault.Prepare(steps, p.system)
		wantRefusal(t, err, want)
	}
}

// An application that times out hangs up on replies that the toxic still holds.
func TestRealToxicIsRemovedThoughItsClientHasLeft(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	api, err := testservers.StartToxiproxy(t.Context())
	keep(t, api, err)
	listen, err := api.AddProxy(t.Context(), "app", server.Addr())
	if err != nil {
		t.Fatal(err)
	}
	toxic := control.Toxic{Server: api.URL, Proxy: "app", Name: "ours"}
	for kind, attributes := range map[string]map[string]int64{"latency": {"latency": 60_000}, "bandwidth": {"rate": 1}} {
		if err := (toxiproxy.Client{}).Add(toxic, kind, attributes); err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", listen)
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			_, _ = fmt.Fprintf(conn, "ECHO %s\r\n", strings.Repeat("x", 2000))
			time.Sleep(5 * ms) // so that each reply is held by itself
		}
		conn.Close()
		if err := removal(t, api.URL, "app", "ours").Apply(withToxiproxy); err != nil {
			t.Fatalf("%s: %v", kind, err)
		}
		if left, err := api.Call(t.Context(), http.MethodGet, "/proxies/app/toxics", ""); err != nil || string(left) != "[]" {
			t.Fatalf("%s: left %s, %v", kind, left, err)
		}
	}
}

func TestToxicIsNotTakenForRemovedOnAnyRefusal(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	undo := removal(t, server.URL, "a/b", "c")
	wantRefusal(t, undo.Apply(withToxiproxy), server.URL+" answered with status 404")
	hosts, _ := undo.Hosts(nil)
	if got := undo.ByHand(); got != "run: curl -X DELETE "+server.URL+"/proxies/a%2Fb/toxics/c" || hosts[0] != "127.0.0.1" {
		t.Errorf("got %q and hosts %q", got, hosts)
	}
}

func TestToxicThatOutlivesItsRemovalIsNotUndone(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"type": "timeout"}`)) }))
	defer server.Close()
	undo := removal(t, server.URL, "a", "b")
	wantRefusal(t, undo.Apply(withToxiproxy), "the removal was accepted, but Toxiproxy still has the toxic")
}

func TestRealToxicNamesItsProxyAndServer(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	p := behindToxiproxy(t, pageServer(t))
	plan, err := fault.Prepare([]fault.Step{p.step("slow", everyToxic["latency"], 0, 5*second)}, p.system)
	if err != nil {
		t.Fatal(err)
	}
	direct, _ := url.Parse(p.direct)
	want := "the proxy app of Toxiproxy at " + p.api.URL + ", which leads to " + direct.Host
	if got := plan.Scope(0).Servers; len(got) != 1 || got[0] != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNetworkKeys(t *testing.T) {
	for want, spoil := range map[string]func(*fault.Step){
		"through: ":                func(s *fault.Step) { s.Through = "" },
		"proxy: ":                  func(s *fault.Step) { s.Proxy = "" },
		"toxiproxy: this is not":   func(s *fault.Step) { s.Toxiproxy = "localhost:8474" },
		"toxiproxy: with run":      func(s *fault.Step) { s.Observe = true },
		"toxic: the step does not": func(s *fault.Step) { s.Latency = 0 },
		"toxic: a step has one":    func(s *fault.Step) { s.Bandwidth = 5 },
		"jitter: ":                 func(s *fault.Step) { s.Jitter = 2 * second },
		"latency: ":                func(s *fault.Step) { s.Latency = ms },
		"for: ":                    func(s *fault.Step) { s.Latency = 4 * second },
	} {
		s := step("x", "network", 0, 10*second)
		s.Network = fault.Network{Latency: second, Toxiproxy: "http://localhost:8474", Proxy: "app", Through: "redis://localhost"}
		wantRefusal(t, with(s, spoil).Validate(time.Minute), want)
	}
	for text, want := range map[string]fault.Bandwidth{"100KB/s": 100, "1.5 MB/s": 1500, "100": 0, "1Mb/s": 0, "0KB/s": 0, "NaNKB/s": 0, "21MB/s": 0} {
		var got fault.Bandwidth
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}
