package explore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// MeasuredRow is one line of what was measured, for a terminal or a page.
type MeasuredRow struct{ Route, Label, Text string }

// Rows words the figures, route by route.
func (m Measured) Rows() (rows []MeasuredRow) {
	for _, r := range m.Routes {
		add := func(label, text string) {
			if text != "" {
				rows = append(rows, MeasuredRow{r.Name, label, text})
			}
		}
		switch {
		case r.Problem != "":
			add("not measured", r.Problem)
			continue
		case r.Cached == No:
			add("cached", fmt.Sprintf("no, by the %s; a read takes %s", r.By, timeOrUnknown(r.FillTime)))
		case r.Cached == Unknown:
			add("cached", "unknown: nothing told a fill from a hit; give the route a hit field, or add a db_demand signal")
			if r.Lifetime.Stated > 0 {
				add("lifetime", r.Lifetime.describe())
			}
		default:
			add("lifetime", r.Lifetime.describe())
			add("fill", fmt.Sprintf("%s, and a hit %s; told apart by the %s", timeOrUnknown(r.FillTime), timeOrUnknown(r.HitTime), r.By))
		}
		add("layers", r.describeLayers())
		add("copies", r.describeCopies())
		for _, w := range r.Writes {
			add("write", w.describe())
		}
		if r.RefusesUnknownIDs {
			add("not found", "an id that does not exist gets a reply that the route does not expect")
		} else if r.Cached == Yes {
			add("not found", map[Known]string{Yes: "is cached", No: "is not cached", Unknown: "unknown"}[r.CachesNotFound])
		}
	}
	return rows
}

func timeOrUnknown(d time.Duration) string {
	if d == 0 {
		return "unknown"
	}
	return units.Duration(d)
}

func (l Lifetime) describe() string {
	text := "unknown"
	switch {
	case l.Longest > l.Shortest:
		text = fmt.Sprintf("%s, from %s to %s in %d expiries", units.Duration(l.Typical), units.Duration(l.Shortest), units.Duration(l.Longest), l.Expiries)
	case l.Typical > 0:
		text = fmt.Sprintf("%s, give or take %s, in %d expiries", units.Duration(l.Typical), units.Duration(max(l.Within, time.Millisecond).Round(time.Millisecond)), l.Expiries)
	case l.LongerThan > 0:
		text = "longer than " + units.Duration(l.LongerThan) + ", or refreshed out of sight"
	}
	if l.Stated > 0 {
		text += fmt.Sprintf("; %s says %s", l.StatedBy, units.Duration(l.Stated))
	}
	return text
}

func (r MeasuredRoute) describeLayers() string {
	var parts []string
	if len(r.InFrontOf) > 0 {
		parts = append(parts, "a miss goes through the cache of "+strings.Join(r.InFrontOf, " and "))
	}
	if len(r.SharesWith) > 0 {
		parts = append(parts, "shares its cache with "+strings.Join(r.SharesWith, " and "))
	}
	if r.RefillTime > 0 && 3*r.RefillTime < r.FillTime {
		parts = append(parts, fmt.Sprintf("an expired copy is refilled in %s, as from another cache", units.Duration(r.RefillTime)))
	}
	return strings.Join(parts, "; ")
}

func (r MeasuredRoute) describeCopies() string {
	var parts []string
	if r.Copies > 1 {
		parts = append(parts, fmt.Sprintf("a key misses %d times before it only hits, as on servers with their own copies", r.Copies))
	}
	if r.CopiesDiffer {
		parts = append(parts, "an old value was read again after the new one")
	}
	if len(r.Variants) > 0 {
		parts = append(parts, "one for each of "+strings.Join(r.Variants, " and "))
	}
	return strings.Join(parts, "; ")
}

func (w WriteDelay) describe() string {
	shows := "shows at the next read"
	switch {
	case w.AtLeast:
		shows = "had not shown everywhere after " + units.Duration(w.Delay)
	case w.Delay > 0:
		shows = "shows after " + units.Duration(w.Delay)
	}
	return fmt.Sprintf("%s takes %s, and %s", w.Write, units.Duration(w.WriteTime), shows)
}

// knownSeconds is a time in explore.json, where an unknown one is null.
type knownSeconds time.Duration

func (s knownSeconds) MarshalJSON() ([]byte, error) {
	if s == 0 {
		return []byte("null"), nil
	}
	return json.Marshal(roundedSeconds(time.Duration(s)))
}

func roundedSeconds(d time.Duration) float64 {
	return float64(d.Round(time.Microsecond).Microseconds()) / 1e6
}

// MarshalJSON writes true, false or null.
func (k Known) MarshalJSON() ([]byte, error) {
	return []byte(cmp.Or(map[Known]string{Yes: "true", No: "false"}[k], "null")), nil
}

type measuredRouteJSON struct {
	Problem        string           `json:"problem,omitempty"`
	Cached         Known            `json:"cached"`
	By             Method           `json:"by,omitempty"`
	TTL            knownSeconds     `json:"ttl"`
	Shortest       knownSeconds     `json:"ttl_min,omitempty"`
	Longest        knownSeconds     `json:"ttl_max,omitempty"`
	LongerThan     knownSeconds     `json:"ttl_longer_than,omitempty"`
	Stated         knownSeconds     `json:"ttl_stated,omitempty"`
	FillTime       knownSeconds     `json:"fill_time"`
	RefillTime     knownSeconds     `json:"refill_time,omitempty"`
	HitTime        knownSeconds     `json:"hit_time"`
	InFrontOf      []string         `json:"in_front_of,omitempty"`
	SharesWith     []string         `json:"shares_with,omitempty"`
	Copies         int              `json:"copies,omitempty"`
	CopiesDiffer   bool             `json:"copies_differ,omitempty"`
	Variants       []string         `json:"variants,omitempty"`
	Writes         []writeDelayJSON `json:"writes,omitempty"`
	CachesNotFound Known            `json:"caches_not_found"`
}

type writeDelayJSON struct {
	Write     string  `json:"write"`
	WriteTime float64 `json:"write_time"`
	Delay     float64 `json:"shows_after"`
	AtLeast   bool    `json:"at_least,omitempty"`
}

// MarshalJSON writes the times in seconds, with the main route's lifetime and fill time at the top.
func (m Measured) MarshalJSON() ([]byte, error) {
	routes := map[string]measuredRouteJSON{}
	for _, r := range m.Routes {
		l := r.Lifetime
		route := measuredRouteJSON{
			Problem: r.Problem, Cached: r.Cached, By: r.By,
			TTL: knownSeconds(l.Typical), Shortest: knownSeconds(l.Shortest), Longest: knownSeconds(l.Longest), LongerThan: knownSeconds(l.LongerThan), Stated: knownSeconds(l.Stated),
			FillTime: knownSeconds(r.FillTime), RefillTime: knownSeconds(r.RefillTime), HitTime: knownSeconds(r.HitTime),
			InFrontOf: r.InFrontOf, SharesWith: r.SharesWith, Copies: r.Copies, CopiesDiffer: r.CopiesDiffer, Variants: r.Variants, CachesNotFound: r.CachesNotFound,
		}
		for _, w := range r.Writes {
			route.Writes = append(route.Writes, writeDelayJSON{w.Write, roundedSeconds(w.WriteTime), roundedSeconds(w.Delay), w.AtLeast})
		}
		routes[r.Name] = route
	}
	main := m.Main()
	return json.Marshal(struct {
		Route    string                       `json:"route,omitempty"`
		TTL      knownSeconds                 `json:"ttl"`
		FillTime knownSeconds                 `json:"fill_time"`
		Routes   map[string]measuredRouteJSON `json:"routes"`
	}{main.Name, knownSeconds(main.Lifetime.Typical), knownSeconds(main.FillTime), routes})
}
