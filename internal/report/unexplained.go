package report

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// Unexplained is what can be said of a broken bound that got no cause, in words. Pipelines read its fields in summary.json.
type Unexplained struct {
	Seen     []string  `json:"seen"`
	RuledOut []rival   `json:"ruled_out"`
	Settle   []setting `json:"would_settle"`
}

type rival struct {
	Kind    diagnose.Kind `json:"kind"`
	Because string        `json:"because"`
}

type setting struct {
	Key   string `json:"key"`
	Shows string `json:"shows"`
}

// wordUnexplained returns nil for nil.
func wordUnexplained(u *diagnose.Unexplained) *Unexplained {
	if u == nil {
		return nil
	}
	return &Unexplained{
		Seen:     each(u.Seen, wordFinding),
		RuledOut: each(u.RuledOut, func(r diagnose.Rival) rival { return rival{r.Kind, wordFinding(r.Because)} }),
		Settle:   each(u.Settle, func(s diagnose.Setting) setting { return setting{s.Key, wordFinding(s.Shows)} }),
	}
}

func (s setting) String() string { return "set " + s.Key + ": " + s.Shows }

const (
	noCause  = "no clear cause"
	ruledOut = "ruled out: "
)

// Lines tells it in full, with a heading first. Nil has no lines.
func (u *Unexplained) Lines() []string {
	if u == nil {
		return nil
	}
	lines := append([]string{causeHeading(noCause, "")}, u.evidence()...)
	for _, s := range u.Settle {
		lines = append(lines, "To settle it, "+s.String())
	}
	return lines
}

func (u *Unexplained) evidence() []string {
	against := each(u.RuledOut, func(r rival) string { return ruledOut + r.Because })
	return slices.Concat(u.Seen, slices.Compact(against)) // one finding may rule out several kinds
}
