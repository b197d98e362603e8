package target

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	// WrittenMark starts every value that a write puts into Valkey.
	WrittenMark = "cachedrill-"

	defaultValueSize = 100
	maxValueSize     = 16 << 20
)

// Entries has the keys that only a Valkey target takes.
type Entries struct {
	Key       string        `yaml:"key" doc:"Valkey only: a key's name in the cache, such as product:{${id}}. Default ${id}."`
	ValueSize *ValueSize    `yaml:"value_size" doc:"Valkey only: the bytes in a value that is filled or written: a number, or {min, max}. Default 100."`
	TTL       time.Duration `yaml:"ttl" doc:"Valkey only: how long an entry lives after a fill or a write. Default: a write keeps the entry's expiry."`
	TTLJitter time.Duration `yaml:"ttl_jitter" doc:"Valkey only: up to this much is added to each ttl, at random. Default 0s."`
	Fill      bool          `yaml:"fill" doc:"Valkey only: after a miss, add an entry unless one has appeared. They are removed after the run. Needs ttl. Default false."`
}

// ValueSize is a range of sizes.
type ValueSize struct {
	Min int `yaml:"min" required:"true" doc:"The fewest bytes."`
	Max int `yaml:"max" required:"true" doc:"The most bytes."`
}

// UnmarshalText takes one size.
func (s *ValueSize) UnmarshalText(text []byte) error {
	size, err := strconv.Atoi(string(text))
	*s = ValueSize{size, size}
	if err != nil {
		return fmt.Errorf("%q is not a size; write a number of bytes, such as 512, or {min: 100, max: 4000}", text)
	}
	return nil
}

// Sizes returns the range of value sizes.
func (e Entries) Sizes() ValueSize {
	return *cmp.Or(e.ValueSize, &ValueSize{defaultValueSize, defaultValueSize})
}

// MaxTTL is the longest that a filled entry lives.
func (e Entries) MaxTTL() time.Duration { return e.TTL + e.TTLJitter }

// KeyTemplate compiles Key. Its one variable is the id.
func (e Entries) KeyTemplate(env func(string) (string, error)) (template.Template, error) {
	key, err := template.Compile(e.Key, template.Plain, template.Scope{Variables: []string{"id"}, Env: env})
	if err == nil && !key.Uses(0) {
		err = problem.At("", `every request would go to one entry; put ${id} in it, as in "product:${id}"`)
	}
	return key, problem.Under("key", err)
}

// refuse is a problem if the key was given.
func refuse(key string, given bool, why string) error {
	if !given {
		return nil
	}
	return problem.At(key, "%s", why)
}

// ResolveService is for a url that leads to a service. It refuses the keys that only a cache takes.
func (c *Config) ResolveService() error {
	const why = "this is for a url that starts with redis://; remove it, or describe the cache behind your service under cache"
	return errors.Join(
		refuse("key", c.Key != "", why),
		refuse("value_size", c.ValueSize != nil, why),
		refuse("ttl", c.TTL != 0, why),
		refuse("ttl_jitter", c.TTLJitter != 0, why),
		refuse("fill", c.Fill, why),
	)
}

// ResolveCache is for a url that leads to the cache itself, and may be called only once. It refuses
// the keys that only a service takes, and adds the read route "get" and the write route "set".
func (c *Config) ResolveCache(env func(string) (string, error)) error {
	const login = "this is for HTTP; remove it, and put any login in the url, as in redis://user:${env:PASSWORD}@host:6379"
	refused := errors.Join(
		refuse("headers", len(c.Headers) > 0, login),
		refuse("token", c.Token != nil, login),
		refuse("sessions", len(c.Sessions) > 0, login),
		refuse("http2", c.HTTP2, "this is for HTTP; remove it"),
		refuse("reads", len(c.Reads) > 0, `Valkey is read with GET and needs no route; remove this, and name the entries with key: "product:${id}"`),
		refuse("writes", len(c.Writes) > 0, "Valkey is written with SET and needs no route; remove this, and shape the entries with value_size and ttl"),
	)
	set := Write{RestoreFrom: "get"}
	set.SetDefaults()
	set.Values = Values{Min: new(int64(defaultMin)), Format: WrittenMark + NumberMark}
	c.Key = cmp.Or(c.Key, "${id}")
	c.Reads, c.Writes = map[string]Read{"get": {Value: &Field{}, Hit: &Hit{}}}, map[string]Write{"set": set}
	return errors.Join(refused, c.validateEntries(env))
}

func (e Entries) validateEntries(env func(string) (string, error)) error {
	var problems problem.List
	_, err := e.KeyTemplate(env)
	problems.Add("", err)
	if size := e.Sizes(); size.Min < 1 || size.Min > size.Max || size.Max > maxValueSize {
		problems.Addf("value_size", "this is out of range; write sizes from 1 to %s bytes, with min no greater than max", units.Count(maxValueSize))
	}
	switch {
	case e.TTL == 0 && e.Fill:
		problems.Addf("fill", "if the filler could not be removed, it would stay for ever; add a ttl, such as ttl: 60s")
	case e.TTL == 0 && e.TTLJitter != 0:
		problems.Addf("ttl_jitter", "there is no ttl to add it to; add one, such as ttl: 60s")
	case e.TTL != 0 && e.TTL < time.Millisecond:
		problems.Addf("ttl", "%s is shorter than Valkey can count; write at least 1ms", e.TTL)
	}
	return problems.Err()
}
