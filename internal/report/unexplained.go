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

const noCause = "No clear cause"

// Lines tells it in full, with a heading first. Nil has no lines.
func (u *Unexplained) Lines() []string {
	if u == nil {
		return nil
	}
	lines := append([]string{noCause}, u.Seen...)
	for _, r := range u.RuledOut {
		lines = append(lines, "Ruled out: "+r.Because)
	}
	lines = slices.Compact(lines) // one finding may rule out several kinds
	for _, s := range u.Settle {
		lines = append(lines, "To settle it, set "+s.Key+": "+s.Shows)
	}
	return lines
}

// brief has only the most telling key, and leaves out the lines that were told before.
func (u *Unexplained) brief(told map[string]bool) []string {
	if u == nil {
		return nil
	}
	short := Unexplained{Seen: u.Seen, RuledOut: u.RuledOut, Settle: u.Settle[:min(len(u.Settle), 1)]}
	lines := slices.DeleteFunc(short.Lines()[1:], func(line string) bool { return told[line] })
	if len(lines) == 0 {
		return []string{noCause + ", as above"}
	}
	for _, line := range lines {
		told[line] = true
	}
	lines[0] = noCause + ": " + lines[0]
	return lines
}

// unexplained has what is known of each broken bound that has no cause, and gives those bounds their lines in briefs.
func (r Run) unexplained(causes []*diagnose.Cause, briefs [][]string) []*Unexplained {
	all, told := make([]*Unexplained, len(causes)), map[string]bool{}
	for i, narrowed := range diagnose.Narrow(r.Recording, r.Judgement, causes) {
		if causes[i] == nil {
			all[i] = wordUnexplained(narrowed)
			briefs[i] = all[i].brief(told)
		}
	}
	return all
}
