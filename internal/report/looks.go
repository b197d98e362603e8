package report

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// Looks words what the layers held after reads in a stale window, a line for each look.
func (r Run) Looks(w assertions.StaleWindow) []string {
	return each(r.Recording.LooksAt(w.Key, w.Route, w.Stale), func(l results.Look) string {
		return fmt.Sprintf("layers of %q at %s: ", l.Key, units.Moment(l.At)) +
			join("; ", layerWords("cache", l.Cache), layerWords("replica", l.Replica), layerWords("primary", l.Primary))
	})
}

// evidence is a bound's own, and the first look at the worst window that has one.
func (r Run) evidence(result assertions.Result) []string {
	for _, w := range result.Windows {
		if looks := r.Looks(w); len(looks) > 0 && result.Verdict == assertions.Fail {
			return append(slices.Clone(result.Evidence), looks[0])
		}
	}
	return result.Evidence
}

// judgementWithLooks is the judgement as it is shown.
func (r Run) judgementWithLooks() assertions.Judgement {
	judgement := r.Judgement
	judgement.Results = each(judgement.Results, func(result assertions.Result) assertions.Result {
		result.Evidence = r.evidence(result)
		return result
	})
	return judgement
}

var holdingWords = map[results.Holding]string{
	results.HoldsOld: "has the OLD value", results.HoldsNew: "has the new value",
	results.HoldsOther: "has neither value", results.HoldsNothing: "has nothing", "": "could not be read",
}

func layerWords(name string, layer results.Layer) string {
	if layer == (results.Layer{}) {
		return ""
	}
	words := name + " " + holdingWords[layer.Holds]
	switch {
	case layer.Lasting:
		words += ", with no TTL"
	case layer.TTL > 0:
		words += ", with " + units.Duration(layer.TTL) + " of its TTL left"
	}
	return words
}

type lookSummary struct {
	At      float64       `json:"at"`
	Cache   *layerSummary `json:"cache,omitempty"`
	Primary *layerSummary `json:"primary,omitempty"`
	Replica *layerSummary `json:"replica,omitempty"`
}

type layerSummary struct {
	Holds   results.Holding `json:"holds,omitempty"`
	TTL     float64         `json:"ttl,omitempty"`
	Lasting bool            `json:"no_ttl,omitempty"`
	Problem string          `json:"problem,omitempty"`
}

// addLooks fills in the looks of a result's windows.
func (r Run) addLooks(summary *resultSummary, result assertions.Result) {
	layer := func(l results.Layer) *layerSummary {
		return orNull(layerSummary{l.Holds, l.TTL.Seconds(), l.Lasting, l.Problem}, l != results.Layer{})
	}
	for i, w := range result.Windows {
		summary.Windows[i].Looks = each(r.Recording.LooksAt(w.Key, w.Route, w.Stale), func(l results.Look) lookSummary {
			return lookSummary{l.At.Seconds(), layer(l.Cache), layer(l.Primary), layer(l.Replica)}
		})
	}
}
