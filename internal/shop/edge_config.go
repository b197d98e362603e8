package shop

import (
	"fmt"
	"regexp"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// EdgePrefix is the path under which the shop itself serves a modelled edge.
const EdgePrefix = "/edge"

// These are narrower than HTTP allows, because the values become part of nginx's configuration.
var (
	directiveList = regexp.MustCompile(`^([A-Za-z][A-Za-z-]*(=\d{1,9})?(, *[A-Za-z][A-Za-z-]*(=\d{1,9})?)*)?$`)
	headerName    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,63}$`)
	cookieName    = regexp.MustCompile(`^\w{1,64}$`)
)

// EdgeConfig is the edge block: a shared HTTP cache in front of the pages.
type EdgeConfig struct {
	Key           EdgeKey       `yaml:"key" doc:"What the cache key holds besides the path. Default nothing."`
	Collapse      bool          `yaml:"collapse" doc:"Misses of one key wait for a single fetch. Default true."`
	MinTTL        time.Duration `yaml:"min_ttl" doc:"Keep every page at least so many whole seconds, even a private one. Default 0s."`
	ErrorTTL      time.Duration `yaml:"error_ttl" doc:"Keep an error that has no Cache-Control for so many whole seconds. Default 0s."`
	Revalidate    bool          `yaml:"stale_while_revalidate" doc:"Honour that directive. Default true."`
	StaleIfError  bool          `yaml:"stale_if_error" doc:"Honour that directive. Default true."`
	Purge         bool          `yaml:"purge" doc:"Each write makes the edge fetch its page again. Default false."`
	VersionedURLs bool          `yaml:"versioned_urls" doc:"Visitors read a link first, and then the URL of the version that it names. Default false."`
	MaxEntries    int           `yaml:"max_entries" doc:"How many replies the edge keeps; the least recently used goes first. Default 10000."`
}

// EdgeKey lists the parts of a request that tell one cached reply from another.
type EdgeKey struct {
	Query   bool     `yaml:"query" doc:"The whole query string. Default false."`
	Headers []string `yaml:"headers" doc:"The values of these request headers."`
	Cookies []string `yaml:"cookies" doc:"The values of these cookies."`
}

// SetDefaults describes an edge that keys on the path and does as Cache-Control says.
func (c *EdgeConfig) SetDefaults() {
	*c = EdgeConfig{Collapse: true, Revalidate: true, StaleIfError: true, MaxEntries: 10_000}
}

func (c *EdgeConfig) validate() error {
	const maxEntries = 200_000
	var problems problem.List
	problems.Add("key.headers", namesLike(c.Key.Headers, headerName, "letters, digits and hyphens"))
	problems.Add("key.cookies", namesLike(c.Key.Cookies, cookieName, "letters, digits and underscores"))
	problems.Add("min_ttl", wholeSeconds(c.MinTTL))
	problems.Add("error_ttl", wholeSeconds(c.ErrorTTL))
	problems.Add("max_entries", between(c.MaxEntries, 1, maxEntries))
	switch {
	case !c.Purge:
	case c.VersionedURLs:
		problems.Addf("purge", "a versioned URL never changes, so there is nothing to purge; remove purge or versioned_urls")
	case c.Key.Query || len(c.Key.Headers)+len(c.Key.Cookies) > 0:
		problems.Addf("purge", "a purge reaches one copy of a page, and this key makes many; remove purge or key")
	}
	return problems.Err()
}

func namesLike(names []string, valid *regexp.Regexp, alphabet string) error {
	const most = 16
	if len(names) > most {
		return problem.At("", "%d names are too many; list up to %d", len(names), most)
	}
	for i, name := range names {
		if !valid.MatchString(name) {
			return problem.At(fmt.Sprint(i), "%q cannot be part of the key; write a name of up to 64 %s", name, alphabet)
		}
	}
	return nil
}

func wholeSeconds(d time.Duration) error {
	if d%time.Second != 0 || d > 24*time.Hour {
		return problem.At("", "an edge cannot keep a reply for %s; write whole seconds, up to 24h", units.Duration(d))
	}
	return nil
}
