package target

import (
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

// Config is a profile's target block.
type Config struct {
	URL         string             `yaml:"url" doc:"Scheme, host and optional path prefix, such as https://staging.shop.example. With redis:// or rediss://, the load goes straight to Valkey."`
	Headers     map[string]string  `yaml:"headers" doc:"Headers for every request."`
	TLS         *tlsconfig.Config  `yaml:"tls" doc:"A private authority, a client certificate or another server name."`
	HTTP2       bool               `yaml:"http2" doc:"Speak only HTTP/2: negotiated over TLS, by prior knowledge without. Default false."`
	Token       *Token             `yaml:"token" doc:"Where ${token} comes from. It is renewed before it expires."`
	Sessions    map[string]Session `yaml:"sessions" doc:"Named clients that log in, each with its own cookies and captured values."`
	Timeout     time.Duration      `yaml:"timeout" doc:"How long a request may take, connecting included. Default 5s."`
	MaxInFlight int                `yaml:"max_in_flight" doc:"A request that is due beyond this many unanswered ones is dropped and counted. Default 10000."`
	Reads       map[string]Read    `yaml:"reads" doc:"Named ways to read a key. An HTTP target needs at least one."`
	Writes      map[string]Write   `yaml:"writes" doc:"Named ways to change a key."`

	Entries `yaml:",inline"`
}

// SetDefaults fills in what a profile may leave out.
func (c *Config) SetDefaults() { c.Timeout, c.MaxInFlight = 5*time.Second, 10_000 }

// Call is what read and write routes have in common.
type Call struct {
	URL     string            `yaml:"url" doc:"Replaces the target's url for this route."`
	TLS     *tlsconfig.Config `yaml:"tls" doc:"Replaces the target's tls block for this route."`
	HTTP2   *bool             `yaml:"http2" doc:"Replaces the target's http2 for this route."`
	Method  string            `yaml:"method" doc:"Default GET for a read, PURGE for a purge, POST for a form or a create, PUT for another update and DELETE for a delete."`
	Path    string            `yaml:"path" required:"true" doc:"Path and query, such as /products/${id}."`
	Headers map[string]string `yaml:"headers" doc:"Added to the target's headers. An empty value removes one."`
	Body    string            `yaml:"body" doc:"The request body."`
	Form    map[string]string `yaml:"form" doc:"The fields of a form, which are sent as the body."`
	Expect  []int             `yaml:"expect" doc:"The statuses that are no error. Default 2xx. A 304 is right for a write or a conditional read."`
	OK      *Test             `yaml:"ok" doc:"What the reply must have, besides its status. Any other reply is a refusal."`
	Session string            `yaml:"session" doc:"The session under target.sessions in which the request is sent."`
	Before  []Step            `yaml:"before" doc:"Requests that go before each write or purge, as to fetch a form's token."`
	Version *Field            `yaml:"version" doc:"Where the reply has a whole number that grows with every write."`
}

// Read is a named way to read a key.
type Read struct {
	Call     `yaml:",inline"`
	Value    *Field `yaml:"value" doc:"Where the reply has the value that writes change."`
	ID       *Field `yaml:"id" doc:"Where the reply says which key it is for. A reply for another key is a leak and an error."`
	Hit      *Hit   `yaml:"hit" doc:"How to tell that the cache answered: a test, or the name of a preset."`
	ValueHit *Test  `yaml:"value_hit" doc:"For a page made of several entries: how to tell that the cache had the one with the value, though the page is no hit. It helps to name the cause of staleness."`
	Degraded *Test  `yaml:"degraded" doc:"How to tell a fallback page from a full answer."`
	// InFrontOf changes no request.
	InFrontOf string   `yaml:"in_front_of" doc:"The read route that this one caches, as an edge does its origin, or database if it caches none. It helps to name the cause of staleness."`
	Browser   *Browser `yaml:"browser" doc:"Send the reads through private caches, as browsers would."`
	Follow    *Field   `yaml:"follow" doc:"Where the reply has a relative link, such as a versioned URL. That is read next, and its reply is the one judged."`
	Purge     *Call    `yaml:"purge" doc:"The request that purges one key, or all, from this route's cache. A purge step sends it, and so does the restore if the route still serves a written value after the restore."`
	Ignore    []string `yaml:"ignore" doc:"Fields of this route's reply that a write may leave changed, such as updated_by."`
}

// Commands lists the command lines in the block, by key.
func (c *Config) Commands() map[string]command.Line {
	if c.Token == nil || len(c.Token.Command) == 0 {
		return nil
	}
	return map[string]command.Line{"token.command": c.Token.Command}
}

// ReadNames are the read routes in the order that Request.Route uses.
func (c *Config) ReadNames() []string { return slices.Sorted(maps.Keys(c.Reads)) }

// WriteNames are the write routes in the order that Request.Route uses.
func (c *Config) WriteNames() []string { return slices.Sorted(maps.Keys(c.Writes)) }

// Token says where ${token} comes from. Exactly one of Env, File and Command is set.
type Token struct {
	Env      string        `yaml:"env" doc:"The name of an environment variable that holds the token."`
	File     string        `yaml:"file" path:"true" doc:"A file that holds the token. A change is followed."`
	Command  command.Line  `yaml:"command" doc:"A program and its arguments that print the token, run again before it expires. Needs --allow-exec."`
	JSON     string        `yaml:"json" doc:"The path to the token, if the text is JSON. Default: access_token, token and the like."`
	Lifetime time.Duration `yaml:"lifetime" doc:"How long a token lasts at most. Default: what a JWT or the JSON says, or else for ever."`
}

// Browser puts private caches in front of a read route.
type Browser struct {
	Count        int  `yaml:"count" required:"true" doc:"How many browsers there are, for each persona. Each read goes through one of them at random."`
	StaleIfError bool `yaml:"stale_if_error" doc:"Honour stale-if-error, which the common browsers do not. Default false."`
}
