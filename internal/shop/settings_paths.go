package shop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

// setting is a value in a Config that can change while the shop serves.
type setting struct {
	parse func(text string) error
	show  func() string
}

// Changeable lists the paths that Config.With takes, for errors and the docs.
const Changeable = "ttl, entries.NAME.ttl, entries.NAME.query_time, workers, page_time, retries, defences, cache.shards, " +
	"database.replicas, database.connections, database.cores, database.query_time, database.overload.queue and database.overload.max_queue"

// With returns the configuration with other values at some paths. The result has yet to pass CheckChangeFrom.
func (c Config) With(settings map[string]string) (Config, error) {
	var problems problem.List
	c.Entries = maps.Clone(c.Entries)
	// In this order a time comes before its median and its p99.
	for _, path := range slices.Sorted(maps.Keys(settings)) {
		s, err := c.setting(path)
		if err == nil {
			err = s.parse(settings[path])
		}
		problems.Add(path, err)
	}
	return c, problems.Err()
}

// setting finds the value at a path. To parse it changes c, and the map of its entries.
func (c *Config) setting(path string) (setting, error) {
	numbers := map[string]*int{
		"workers": &c.Workers, "retries": &c.Retries, "cache.shards": &c.Cache.Shards,
		"database.replicas": &c.Database.Replicas, "database.connections": &c.Database.Connections,
		"database.cores": &c.Database.Cores, "database.overload.max_queue": &c.Database.Overload.MaxQueue,
	}
	key, part := cutTimePart(path)
	switch {
	case numbers[path] != nil:
		return numberSetting(numbers[path]), nil
	case path == "ttl":
		return ttlSetting(&c.TTL), nil
	case path == "defences":
		return listSetting(&c.Defences), nil
	case path == "database.overload.queue":
		return queueSetting(&c.Database.Overload.Queue), nil
	case key == "page_time":
		return timeSetting(&c.PageTime, part), nil
	case key == "database.query_time":
		return timeSetting(&c.Database.QueryTime, part), nil
	case strings.HasPrefix(path, "entries.") && (strings.HasSuffix(path, ".ttl") || strings.HasSuffix(key, ".query_time")):
		name := key[len("entries."):max(strings.LastIndex(key, "."), len("entries."))]
		return c.entrySetting(name, strings.HasSuffix(path, ".ttl"), part)
	}
	return setting{}, fmt.Errorf("this is no setting that can change in mid-run; those that can are %s", Changeable)
}

// cutTimePart splits query_time.p99 into the distribution's path and the part of it.
func cutTimePart(path string) (key, part string) {
	for _, part := range []string{"median", "p99"} {
		key, found := strings.CutSuffix(path, "."+part)
		if found {
			return key, part
		}
	}
	return path, ""
}

// entrySetting is an entry's TTL, or else its query time. Once it is set, it no longer follows the shop's own.
func (c *Config) entrySetting(name string, isTTL bool, part string) (setting, error) {
	entries := c.PageEntries()
	at := slices.IndexFunc(entries, func(e PageEntry) bool { return e.Name == name })
	if at < 0 {
		var names []string
		for _, e := range entries {
			names = append(names, e.Name)
		}
		return setting{}, fmt.Errorf("the page has no entry %q; %s", name, problem.Suggest(name, names))
	}
	own, now := c.Entries[name], entries[at]
	var value setting
	if isTTL {
		own.TTL, value = &now.TTL, ttlSetting(&now.TTL)
	} else {
		own.QueryTime, value = &now.QueryTime, timeSetting(&now.QueryTime, part)
	}
	parse := func(text string) error {
		if c.Entries == nil {
			c.Entries = map[string]EntryConfig{}
		}
		c.Entries[name] = own
		return value.parse(text)
	}
	return setting{parse, value.show}, nil
}

func numberSetting(n *int) setting {
	return setting{func(text string) error { return yamldoc.ParseNumber(text, n) }, func() string { return strconv.Itoa(*n) }}
}

func ttlSetting(ttl *TTL) setting {
	return setting{func(text string) error { return ttl.UnmarshalText([]byte(text)) }, func() string { return ttl.String() }}
}

func queueSetting(queue *QueueOrder) setting {
	parse := func(text string) error {
		*queue = QueueOrder(strings.ToLower(text))
		return nil
	}
	return setting{parse, func() string { return string(*queue) }}
}

func listSetting(list *[]string) setting {
	parse := func(text string) error {
		*list = yamldoc.ParseList(strings.ToLower(text))
		return nil
	}
	return setting{parse, func() string { return "[" + strings.Join(slices.Sorted(slices.Values(*list)), ", ") + "]" }}
}

// timeSetting is a whole distribution, or one part of it.
func timeSetting(q *QueryTime, part string) setting {
	one := map[string]*time.Duration{"median": &q.Median, "p99": &q.P99}[part]
	if one == nil {
		return setting{func(text string) error { return q.UnmarshalText([]byte(text)) }, func() string { return q.String() }}
	}
	parse := func(text string) (err error) {
		*one, err = units.ParseDuration(text)
		return err
	}
	return setting{parse, func() string { return units.Duration(*one) }}
}

var (
	// switchable are the defences that keep nothing outside an app server, and so can come or go with a restart of the servers.
	switchable = []string{
		"single-flight", "jitter", "capped-fills", "leases", "negative-cache", "xfetch", "refresh-ahead", "fill-from-primary",
		"replica-reads", "cache-timeout", "circuit-breaker", "rate-limit", "validate-ids", "scan-bypass",
		"versioned-fill", "fill-if-absent", "overwrite", "double-delete", "delete-before-commit",
	}
	// perShard are the designs and defences that run a task for each shard.
	perShard = []string{changeStreamName, replicaStreamName, rewindName, fullCopyName}
	// unrestartable are those that would lose their tasks, or copies that a bound may be about, in a restart.
	unrestartable = append([]string{writeBehindName, "warming", "local-cache", "cache-logins"}, perShard...)
)

// CheckChangeFrom refuses a configuration that is not valid, or that a shop which started with first cannot take on.
func (c *Config) CheckChangeFrom(first *Config) error {
	if err := c.Validate(); err != nil {
		return err
	}
	var problems problem.List
	switched := switchedDefences(first.Defences, c.Defences)
	for _, name := range switched {
		if !slices.Contains(switchable, name) {
			problems.Addf("defences", "this would switch %s on or off, which cannot be done in mid-run; list every defence that is to be on, and switch only %s",
				name, strings.Join(switchable, ", "))
		}
	}
	for _, name := range first.InForce() {
		if len(switched) > 0 && slices.Contains(unrestartable, name) {
			problems.Addf("defences", "a switch restarts the app servers, which %s does not outlive; compare two runs instead", name)
		}
		if c.Cache.Shards != first.Cache.Shards && slices.Contains(perShard, name) {
			problems.Addf("cache.shards", "%s follows the shards that the shop started with; compare two runs instead", name)
		}
	}
	return problems.Err()
}

// switchedDefences are those that only one of the lists has.
func switchedDefences(before, after []string) []string {
	return slices.DeleteFunc(Defences(), func(name string) bool { return slices.Contains(before, name) == slices.Contains(after, name) })
}
