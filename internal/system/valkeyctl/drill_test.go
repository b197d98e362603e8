package valkeyctl

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/dev/faulttest"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// drill runs faults on real servers, as a user with only the grants in the manual.
type drill struct {
	*testing.T
	config driver.CacheConfig
	// admin reaches any server with every privilege.
	admin *nodes
}

// manual finds the first group of an expression in the page on cache faults.
func manual(t *testing.T, expression string) []string {
	page, err := os.ReadFile("../../../docs/reference/cache-faults.md")
	check(t, err)
	found := regexp.MustCompile(expression).FindSubmatch(page)
	if found == nil {
		t.Fatalf("the manual has no %s", expression)
	}
	return strings.Fields(strings.NewReplacer(`\|`, "|", "PASSWORD", "s3cret").Replace(string(found[1])))
}

func certificate(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "cache.pem")
	check(t, servers.WriteValkeyCertificate(path))
	return path
}

func newDrill(t *testing.T, url, certificate string) *drill {
	d := &drill{T: t, config: driver.CacheConfig{URL: strings.Replace(url, "://", "://drill:s3cret@", 1), Key: "product:${id}"}, admin: &nodes{clients: map[string]valkey.Client{}}}
	t.Cleanup(d.admin.close)
	if certificate != "" {
		var err error
		d.config.TLS = &tlsconfig.Config{CA: certificate, Cert: certificate, ServerName: servers.ValkeyName}
		d.admin.tls, err = d.config.TLS.Load()
		check(t, err)
	}
	return d
}

func (d *drill) do(address string, words ...string) *valkey.ValkeyMessage {
	d.Helper()
	reply, err := d.admin.do(address, words...)
	check(d.T, err)
	return &reply
}

// grant gives the user the manual's first line, and one row of its table if there is a fault.
func (d *drill) grant(fault string, addresses ...string) {
	words := manual(d.T, `(ACL SETUSER drill .*)`)
	if fault != "" {
		words = append(words, manual(d.T, `(?m)^\| `+fault+" \\| `([+~][^`]*)` \\|$")...)
	}
	for _, address := range addresses {
		d.do(address, "ACL", "SETUSER", "drill", "-@all", "resetkeys")
		d.do(address, words...)
	}
}

func (d *drill) open() *Control {
	d.Helper()
	c, err := Open(d.config)
	keep(d.T, c, err)
	return c
}

func (d *drill) system() control.System {
	system := control.System{
		Cache: d.open(), CacheDisposable: d.config.Disposable, Commands: &command.Runner{Dir: d.TempDir()},
		KeyID: func(rank int64) string { return fmt.Sprint(rank) },
	}
	if key := d.config.Key; key != "" {
		system.CacheKey = func(id string) (string, error) { return strings.ReplaceAll(key, "${id}", id), nil }
	}
	return system
}

func newStep(kind string, length time.Duration, change func(*fault.Step)) fault.Step {
	s := fault.Step{Name: "x", Type: kind}
	s.SetDefaults()
	if length > 0 {
		s.For = &length
	}
	change(&s)
	return s
}

func firstShard(s *fault.Step) { s.Shard = new(fault.Shard(0)) }

// idle hands the step to commands that do nothing.
func idle(s fault.Step) fault.Step {
	s.Run, s.Confirm = command.Line{"true"}, time.Second
	if s.For != nil {
		s.Undo = s.Run
	}
	return s
}

// run carries out a step. If midway is given, it is called once the fault
// is confirmed, with the undo as another process would read it, and ends the run.
func (d *drill) run(s fault.Step, midway func(fault.Undo)) (last results.Step) {
	d.Helper()
	system, saved := d.system(), &faulttest.Journal{}
	plan, err := fault.Prepare([]fault.Step{s}, system)
	check(d.T, err)
	plan.UseJournal(saved)
	c := clock.NewReal()
	stop := c.NewEvent()
	confirmed, over := c.NewEvent(), c.NewEvent()
	go func() {
		plan.Run(c, 2*time.Minute, stop, func(state results.Step) {
			last = state
			if state.Confirmed {
				confirmed.Fire()
			}
		})
		over.Fire()
	}()
	defer over.Wait(clock.Forever)
	defer stop.Fire()
	if midway != nil && confirmed.Wait(20*time.Second) {
		var undo fault.Undo
		if err := json.Unmarshal(saved.Text, &undo); err != nil || strings.Contains(string(saved.Text), "s3cret") || undo.ByHand() == "" {
			d.Errorf("saved %s, %v", saved.Text, err)
		}
		midway(undo)
	}
	if midway != nil {
		stop.Fire()
	}
	over.Wait(clock.Forever)
	d.Logf("%+v", last)
	return last
}

// undoElsewhere applies the undo twice through a new Control, and demands that state changed and then is as before.
func (d *drill) undoElsewhere(s fault.Step, state func() string) {
	d.Helper()
	before := state()
	got := d.run(s, func(undo fault.Undo) {
		if state() == before {
			d.Errorf("the fault left %s", before)
		}
		for range 2 {
			began := time.Now()
			if err := undo.Apply(d.system()); err != nil || state() != before {
				d.Errorf("after the undo: %s, %v; want %s", state(), err, before)
			}
			d.Log("the undo took", time.Since(began))
		}
	})
	if !got.Confirmed || !got.Undone || state() != before {
		d.Errorf("got %+v, and %s", got, state())
	}
}

func (d *drill) wantClean(s fault.Step, measured string) {
	d.Helper()
	if got := d.run(s, nil); !got.Confirmed || !got.Undone || !got.Recovered || got.Problem != "" || !strings.Contains(got.Measured, measured) {
		d.Errorf("got %+v, want it clean with %q", got, measured)
	}
}

func (d *drill) wantUnconfirmed(s fault.Step, problem string) {
	d.Helper()
	if got := d.run(s, nil); got.Confirmed || !strings.Contains(got.Problem, problem) {
		d.Errorf("got %+v, want it unconfirmed with %q", got, problem)
	}
}

func (d *drill) wantRefused(s fault.Step, part string) {
	d.Helper()
	_, err := fault.Prepare([]fault.Step{s}, d.system())
	wantError(d.T, err, part)
}

// fields returns a function that describes the servers by some of their INFO fields.
func (d *drill) fields(addresses []string, names ...string) func() string {
	return func() (text string) {
		for _, address := range addresses {
			reply, _ := d.do(address, "INFO").ToString()
			for _, name := range names {
				text += regexp.MustCompile(`(?m)^`+name+`:\S*`).FindString(reply) + " "
			}
		}
		return text
	}
}

// fill caches product:1 and so on, through the node at address.
func (d *drill) fill(address string, count int, options ...string) {
	d.Helper()
	c, err := Open(driver.CacheConfig{URL: strings.Split(d.config.URL, "://")[0] + "://" + address, TLS: d.config.TLS})
	keep(d.T, c, err)
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprint("product:", i+1)
	}
	value := strings.Repeat("v", 1000)
	_, err = c.onKeys(keys, func(_, key string) []string { return append([]string{"SET", key, value}, options...) })
	check(d.T, err)
}

func (d *drill) wantEntries(want int64, addresses ...string) {
	d.Helper()
	var got int64
	for _, address := range addresses {
		keys, _ := d.do(address, "KEYS", "product:*").AsStrSlice()
		got += int64(len(keys))
	}
	if got != want {
		d.Errorf("%d products are cached, want %d", got, want)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	err := try()
	for deadline := time.Now().Add(30 * time.Second); err != nil && time.Now().Before(deadline); err = try() {
		time.Sleep(50 * time.Millisecond)
	}
	check(t, err)
}
