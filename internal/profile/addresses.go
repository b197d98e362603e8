package profile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
)

// CacheConfig returns the cache block with its secrets filled in, or nil if it names no server.
func (p *Profile) CacheConfig() (_ *driver.CacheConfig, err error) {
	if !p.Cache.reachable() {
		return nil, nil
	}
	config := p.Cache.CacheConfig
	config.URL, err = template.Expand(config.URL, p.Secrets().Env)
	if err != nil {
		return nil, problem.Under("url", err)
	}
	if p.Cache.Sentinel != nil {
		sentinel := *p.Cache.Sentinel
		sentinel.Others = slices.Clone(sentinel.Others)
		var problems problem.List
		expand := func(key string, text *string) {
			*text, err = template.Expand(*text, p.Secrets().Env)
			problems.Add("sentinel."+key, err)
		}
		expand("primary", &sentinel.Primary)
		expand("user", &sentinel.User)
		expand("password", &sentinel.Password)
		for i := range sentinel.Others {
			expand("others."+strconv.Itoa(i), &sentinel.Others[i])
		}
		config.Sentinel = &sentinel
		if problems.Err() != nil {
			return nil, problems.Err()
		}
	}
	return &config, drivers.Cache(config.URL).Check(config)
}

// CacheKey returns the function that names a key in the cache, or nil if the profile does not say.
func (p *Profile) CacheKey() (func(id string) (string, error), error) {
	if p.Cache == nil || p.Cache.Key == "" {
		return nil, nil
	}
	key, err := template.Compile(p.Cache.Key, template.Plain, template.Scope{Variables: []string{"id"}, Env: p.Secrets().Env})
	return func(id string) (string, error) {
		return string(key.Append(nil, [][]byte{[]byte(id)})), nil
	}, problem.Under("key", err)
}

// DatabaseConfig returns the database block with its secrets filled in, or nil if it names no server.
func (p *Profile) DatabaseConfig() (_ *driver.DatabaseConfig, err error) {
	if !p.Database.reachable() {
		return nil, nil
	}
	config := p.Database.DatabaseConfig
	config.Primary, err = template.Expand(config.Primary, p.Secrets().Env)
	if err != nil {
		return nil, problem.Under("primary", err)
	}
	config.Replica, err = template.Expand(config.Replica, p.Secrets().Env)
	if err != nil {
		return nil, problem.Under("replica", err)
	}
	_, err = drivers.Database(config).Hosts(config)
	if err != nil {
		return nil, err
	}
	return &config, nil
}

// Host is a host that a run would contact, and the profile key that names it.
type Host struct{ Name, Key string }

// Hosts lists every host that the profile names. It makes no lookup or connection.
func (p *Profile) Hosts() ([]Host, error) {
	var hosts []Host
	var problems problem.List
	add := func(key string) func([]string, error) {
		return func(names []string, err error) {
			problems.Add(key, err)
			for _, name := range names {
				hosts = append(hosts, Host{name, key})
			}
		}
	}
	add("target")(p.TargetDriver().Hosts(p.Target, p.TargetInputs()))
	if cache, err := p.CacheConfig(); err == nil && cache != nil {
		add("cache")(drivers.Cache(cache.URL).Hosts(*cache))
	}
	if database, err := p.DatabaseConfig(); err == nil && database != nil {
		add("database")(drivers.Database(*database).Hosts(*database))
	}
	for _, name := range p.signalNames() {
		add("signals." + name)(p.Signals[name].Hosts(p.Secrets().Env))
	}
	for i, step := range p.Chaos {
		key := fmt.Sprintf("chaos.%d.", i)
		add(key + "toxiproxy")(step.Hosts(p.Secrets().Env))
		if step.Through != "" {
			add(key + "through")(p.timedHosts(step.Through))
		}
	}
	return hosts, problems.Err()
}

func (p *Profile) timedHosts(through string) ([]string, error) {
	address, err := template.Expand(through, p.Secrets().Env)
	if err != nil {
		return nil, err
	}
	_, hosts, err := drivers.ReplyTimer(address, nil)
	return hosts, err
}

// checkTimedFiles checks the files in the addresses through which network faults are confirmed.
func (p *Profile) checkTimedFiles() error {
	var problems problem.List
	for i, step := range p.Chaos {
		problems.Add(fmt.Sprintf("chaos.%d.through", i), drivers.CheckFiles(p.expanded(step.Through)))
	}
	return problems.Err()
}

// TargetDriver returns the driver for the target's URL.
func (p *Profile) TargetDriver() driver.Target { return drivers.Target(p.expanded(p.Target.URL)) }

// expanded fills in a text's secrets. It is for callers that leave a missing variable for another check to report.
func (p *Profile) expanded(text string) string {
	text, _ = template.Expand(text, p.Secrets().Env)
	return text
}

// LooksLikeID returns a test of whether a text could be an id: it is among the keys, or has no kind of character that they lack.
func (p *Profile) LooksLikeID() func(text string) bool {
	const sample = 1000
	kind := func(r rune) rune {
		switch {
		case unicode.IsDigit(r):
			return '0'
		case unicode.IsLetter(r):
			return 'a'
		}
		return r
	}
	kinds := map[rune]bool{}
	for rank := range min(p.catalog.Len(), sample) {
		for _, r := range p.catalog.ID(rank + 1) {
			kinds[kind(r)] = true
		}
	}
	return func(text string) bool {
		if !strings.ContainsFunc(text, func(r rune) bool { return !kinds[kind(r)] }) {
			return true
		}
		_, listed := p.catalog.Rank(text)
		return listed
	}
}
