package cachetest

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/dev/faulttest"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/results"
)

// server is a real one, as an application sees it through a client that is not the driver.
type server struct {
	url, address string
	set          func(key, value string, ttl time.Duration) error
	// get returns "" for a miss.
	get func(key string) (string, error)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keep(t *testing.T, opened io.Closer, err error) {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { _ = opened.Close() })
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func startValkey(t *testing.T) server {
	process, err := servers.StartValkey(t.Context())
	keep(t, process, err)
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{process.Addr()}, DisableCache: true, DisableRetry: true, ForceSingleClient: true})
	must(t, err)
	t.Cleanup(client.Close)
	return server{
		url: process.URL(), address: process.Addr(),
		set: func(key, value string, ttl time.Duration) error {
			return client.Do(t.Context(), client.B().Set().Key(key).Value(value).Px(ttl).Build()).Error()
		},
		get: func(key string) (string, error) {
			value, err := client.Do(t.Context(), client.B().Get().Key(key).Build()).ToString()
			if valkey.IsValkeyNil(err) {
				err = nil
			}
			return value, err
		},
	}
}

func startMemcached(t *testing.T, args ...string) (server, *testservers.Memcached) {
	process, err := testservers.StartMemcached(t.Context(), args...)
	keep(t, process, err)
	client := memcache.New(process.Addr())
	client.Timeout = 10 * time.Second
	return server{
		url: process.URL(), address: process.Addr(),
		set: func(key, value string, ttl time.Duration) error {
			return client.Set(&memcache.Item{Key: key, Value: []byte(value), Expiration: int32(ttl.Seconds())})
		},
		get: func(key string) (string, error) {
			item, err := client.Get(key)
			if errors.Is(err, memcache.ErrCacheMiss) {
				return "", nil
			}
			if err != nil {
				return "", err
			}
			return string(item.Value), nil
		},
	}, process
}

func (s server) store(t *testing.T, keys ...string) {
	t.Helper()
	for _, key := range keys {
		must(t, s.set(key, "value of "+key, time.Hour))
	}
}

func (s server) holds(t *testing.T, want bool, keys ...string) {
	t.Helper()
	for _, key := range keys {
		value, err := s.get(key)
		if err != nil || (value != "") != want {
			t.Errorf("%s has %q under %s, %v; want it there: %v", s.address, value, key, err, want)
		}
	}
}

// cacheAt is a cache block's keys for the servers.
func cacheAt(all ...server) string {
	var urls []string
	for _, s := range all {
		urls = append(urls, fmt.Sprintf("%q", s.url))
	}
	return `url: [` + strings.Join(urls, ", ") + `], key: "product:${id}"`
}

// httpTarget is never contacted.
const httpTarget = `{url: "http://127.0.0.1:1", reads: {page: {path: "/${id}"}}}`

// parse makes a profile whose cache is on line 5. The steps are the items of its chaos list.
func parse(target, cache, steps string) (*profile.Profile, error) {
	text := fmt.Sprintf("duration: 1m\ntarget: %s\nkeys: {count: 100, format: \"${n}\"}\nworkloads: [{name: reads, type: zipf, rate: 10/s}]\ncache: {%s}\nchaos: [%s]\n", target, cache, steps)
	return profile.Parse("p.yaml", []byte(text), profile.Options{})
}

// drill is a profile with its clients, opened as for a run.
type drill struct {
	*run.Environment
	profile *profile.Profile
}

func tryOpen(t *testing.T, target, cache, steps string) (drill, error) {
	p, err := parse(target, cache, steps)
	if err != nil {
		return drill{}, err
	}
	env, err := connect.Open(t.Context(), p, connect.Access{Permissions: connect.Permissions{Exec: true}})
	if err != nil {
		return drill{}, err
	}
	keep(t, env, nil)
	env.System.KeyID, env.System.LooksLikeID = p.Catalog().ID, p.LooksLikeID()
	return drill{env, p}, nil
}

func open(t *testing.T, cache, steps string) drill {
	t.Helper()
	d, err := tryOpen(t, httpTarget, cache, steps)
	must(t, err)
	return d
}

// refusal is what preflight says to a step.
func refusal(t *testing.T, cache, step string) error {
	t.Helper()
	d := open(t, cache, step)
	_, err := fault.Prepare(d.profile.Chaos, d.System)
	return err
}

// runStep carries out one step. If midway is given, it is called once the fault is
// confirmed, with the undo as another process would read it, and the step then ends.
func runStep(t *testing.T, cache, step string, midway func(fault.Undo)) results.Step {
	t.Helper()
	d := open(t, cache, step)
	return faulttest.Run(t, d.System, d.profile.Chaos[0], midway)
}

func wantClean(t *testing.T, s results.Step) {
	t.Helper()
	if !s.Confirmed || !s.Undone || !s.Recovered || s.Problem != "" {
		t.Errorf("got %+v, want it confirmed, undone and recovered", s)
	}
}

// repeat does work in the background until the function that it returns is called.
func repeat(work func(round int)) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for round := 0; ; round++ {
			select {
			case <-stopping:
				return
			case <-time.After(2 * time.Millisecond):
				work(round)
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
