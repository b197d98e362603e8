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
	URL         string            `yaml:"url" doc:"Scheme, host and optional path prefix, such as https://staging.shop.example. With redis:// or rediss://, the load goes straight to Valkey."`
	Headers     map[string]string `yaml:"headers" doc:"Headers for every request."`
	TLS         *tlsconfig.Config `yaml:"tls" doc:"A private authority, a client certificate or another server name."`
	HTTP2       bool              `yaml:"http2" doc:"Speak only HTTP/2: negotiated over TLS, by prior knowledge without. Default false."`
	Token       *Token            `yaml:"token" doc:"Where ${token} comes from. It is renewed before it expires."`
	Timeout     time.Duration     `yaml:"timeout" doc:"How long a request may take, connecting included. Default 5s."`
	MaxInFlight int               `yaml:"max_in_flight" doc:"A request that is due beyond this many unanswered ones is dropped and counted. Default 10000."`
	Reads       map[string]Read   `yaml:"reads" doc:"Named ways to read a key. An HTTP target needs at least one."`
	Writes      map[string]Write  `yaml:"writes" doc:"Named ways to change a key."`

	Entries `yaml:",inline"`
	valkey  bool
}

// SetDefaults fills in what a profile may leave out.
func (c *Config) SetDefaults() { c.Timeout, c.MaxInFlight = 5*time.Second, 10_000 }

// Call is what read and write routes have in common.
type Call struct {
	URL     string            `yaml:"url" doc:"Replaces the target's url for this route."`
	TLS     *tlsconfig.Config `yaml:"tls" doc:"Replaces the target's tls block for this route."`
	HTTP2   *bool             `yaml:"http2" doc:"Replaces the target's http2 for this route."`
	Method  string            `yaml:"method" doc:"Default GET for a read, PURGE for a purge, PUT for an update, POST for a create and DELETE for a delete."`
	Path    string            `yaml:"path" required:"true" doc:"Path and query, such as /products/${id}."`
	Headers map[string]string `yaml:"headers" doc:"Added to the target's headers. An empty value removes one."`
	Body    string            `yaml:"body" doc:"The request body."`
	Expect  []int             `yaml:"expect" doc:"The statuses that are no error. Default 2xx and 304."`
	Version *Field            `yaml:"version" doc:"Where the reply has a whole number that grows with every write."`
}

// Read is a named way to read a key.
type Read struct {
	Call     `yaml:",inline"`
	Value    *Field `yaml:"value" doc:"Where the reply has the value that writes change."`
	Hit      *Hit   `yaml:"hit" doc:"How to tell that the cache answered: a test, or the name of a preset."`
	Degraded *Test  `yaml:"degraded" doc:"How to tell a fallback page from a full answer."`
	// InFrontOf changes no request.
	InFrontOf string   `yaml:"in_front_of" doc:"The read route that this one caches, as an edge does its origin, or database if it caches none. It helps to name the cause of staleness."`
	Browser   *Browser `yaml:"browser" doc:"Send the reads through private caches, as browsers would."`
	Follow    *Field   `yaml:"follow" doc:"Where the reply has a relative link, such as a versioned URL. That is read next, and its reply is the one judged."`
	Purge     *Call    `yaml:"purge" doc:"The request that purges one key, or all, from this route's cache. It is sent if the route still serves a written value after the restore."`
	Ignore    []string `yaml:"ignore" doc:"Fields of this route's reply that a write may leave changed, such as updated_by."`
}

// Write is a named way to change a key.
type Write struct {
	Call          `yaml:",inline"`
	Effect        Effect   `yaml:"effect" enum:"update,create,delete" doc:"What the route does to a key. Default update."`
	RestoreWith   string   `yaml:"restore_with" doc:"The write route that takes a create or a delete back. Default: the only one with the opposite effect."`
	Values        Values   `yaml:"values" doc:"The range and format of the unique values that are written. Default: near the original, and of its type."`
	SeenBy        []string `yaml:"seen_by" doc:"The read routes that show this write. Default: all that have a value."`
	RestoreFrom   string   `yaml:"restore_from" doc:"The uncached read route that gives the original value, or database for the query under database.value."`
	RestoreColumn string   `yaml:"restore_column" doc:"The column of the key file that has the original value."`
	Restore       *bool    `yaml:"restore" doc:"false leaves the written values in place."`
	Ignore        []string `yaml:"ignore" doc:"Fields of the restore_from reply that this write may leave changed, such as updated_by."`
	PerPersona    *bool    `yaml:"per_persona" doc:"true if each persona has this data apart, as with a cart. false if all share it, and the target's own headers check and restore it. Default: shared, and checked and restored as its one writer."`

	StoredIn string        `yaml:"stored_in" doc:"The uncached read route on which lost_writes looks for this write. Default: that of restore_from."`
	Settle   time.Duration `yaml:"settle" doc:"How long a write may take to be stored, for lost_writes and for reading a restore back. Default 10s."`

	fromDatabase bool
}

// SetDefaults fills in what a profile may leave out.
func (w *Write) SetDefaults() { w.Settle = usualSettle }

// Field says where in a reply something is. Exactly one key is set.
type Field struct {
	JSON   string `yaml:"json" doc:"A path into the JSON body, such as data.product.price or items.0.price."`
	Header string `yaml:"header" doc:"A response header."`
	Regex  string `yaml:"regex" doc:"A regular expression over the body, with one group."`
}

// Test is a question about a field of a reply.
type Test struct {
	Field   `yaml:",inline"`
	Equals  *string `yaml:"equals" doc:"True if the field has this text, in any letter case."`
	Matches string  `yaml:"matches" doc:"True if this regular expression is found in the field."`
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

// SeenBy returns the read routes that show the named write.
func (c *Config) SeenBy(write string) []string {
	named := c.Writes[write].SeenBy
	return slices.DeleteFunc(c.ReadNames(), func(name string) bool {
		return c.Reads[name].Value == nil || len(named) > 0 && !slices.Contains(named, name)
	})
}

// Restores reports whether written keys get their original values back.
func (w Write) Restores() bool { return w.Restore == nil || *w.Restore }

// String is the field as a profile has it.
func (f *Field) String() string {
	switch {
	case f.Header != "":
		return "header: " + f.Header
	case f.Regex != "":
		return "regex: " + f.Regex
	}
	return "json: " + f.JSON
}
