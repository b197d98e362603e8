package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

// RunFinding is one thing that went wrong in a run, with all the bounds that it broke.
// Its texts are sentences without a capital or a full stop.
type RunFinding struct {
	// Number counts from 1.
	Number int
	// Kind is empty if the recording shows no cause. Cause then says so.
	Kind  diagnose.Kind
	Cause string
	// Trigger is the chaos step, write, workload or expiry that set it off, and Effect what came of it. Either may be empty.
	Trigger, Effect string
	// Bounds is empty if what broke was an abort rule.
	Bounds []Bound
	// Evidence bears the cause out. Without a cause, it is what was seen and what that rules out.
	Evidence []string
	// Fix has the usual defences, the most direct first. Next has, without a cause, the profile keys that would tell more.
	Fix, Next []string
	// When runs from the trigger to the end of the trouble, and Time is that in words. It is nil if not known.
	When *results.Span
	Time string
}

// Heading is the cause as a title, with the name under which the docs list it.
func (f RunFinding) Heading() string { return causeHeading(f.Cause, f.Kind) }

func causeHeading(cause string, kind diagnose.Kind) string {
	if kind == "" {
		return strings.ToUpper(cause[:1]) + cause[1:] // these are the report's own words, in ASCII
	}
	return likelyCause + cause + " (" + string(kind) + ")"
}

// diagnosis is what is known of one broken bound. It has a cause, or what was narrowed down, or neither.
type diagnosis struct {
	bound    *Bound
	cause    *diagnose.Cause
	narrowed *diagnose.Unexplained
}

// findings groups the broken bounds by cause, in order of time, and gives each bound the number of its finding.
func (r Run) findings(bounds []Bound, causes []*diagnose.Cause, narrowed []*diagnose.Unexplained) []RunFinding {
	var broken []diagnosis
	for i := range bounds {
		if bounds[i].Verdict == assertions.Fail {
			broken = append(broken, diagnosis{&bounds[i], causes[i], narrowed[i]})
		}
	}
	groups := groupByCause(broken)
	slices.SortStableFunc(groups, func(a, b []diagnosis) int {
		// What has a cause comes first: the rest may well follow from it.
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(start(moment(a)), start(moment(b))))
	})
	var all []RunFinding
	for i, group := range groups {
		f := wordGroup(group)
		f.Number, f.When = i+1, moment(group)
		f.Time = TimeSpan(f.When)
		for _, d := range group {
			d.bound.Finding = f.Number
			f.Bounds = append(f.Bounds, *d.bound)
		}
		all = append(all, f)
	}
	if aborted := r.Judgement.Aborted; aborted != "" {
		at := r.end().At
		when := &results.Span{From: at, To: at}
		all = append(all, RunFinding{Number: len(all) + 1, Cause: "an abort rule stopped the run", Effect: aborted, When: when, Time: TimeSpan(when)})
	}
	return all
}

func rank(group []diagnosis) int {
	if group[0].cause == nil {
		return 1
	}
	return 0
}

func start(span *results.Span) int64 {
	if span == nil {
		return 0
	}
	return int64(span.From)
}

func groupByCause(broken []diagnosis) (groups [][]diagnosis) {
	for _, d := range broken {
		at := slices.IndexFunc(groups, func(group []diagnosis) bool { return slices.ContainsFunc(group, d.sameEvent) })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], d)
	}
	return groups
}

// sameEvent holds for one cause, and for an overload and what began it.
// Bounds without a cause go together if the same kind of thing was seen, at one time or by one metric.
func (d diagnosis) sameEvent(other diagnosis) bool {
	if d.cause != nil && other.cause != nil {
		// An error that is taken for absence and an outdated filter have one summary, and differ in their triggers.
		return root(d.cause) == root(other.cause) && (d.cause.Kind != diagnose.FalseAbsent || d.cause.SetOff == other.cause.SetOff)
	}
	if d.narrowed == nil || other.narrowed == nil {
		return false
	}
	a, b, seen, seenToo := d.bound, other.bound, d.narrowed.Seen[0], other.narrowed.Seen[0]
	together := a.Assertion.Metric == b.Assertion.Metric || a.When.From <= b.When.To && b.When.From <= a.When.To
	return together && seen.Claim == seenToo.Claim && seen.Key == seenToo.Key
}

func root(c *diagnose.Cause) diagnose.Finding { return cmp.Or(c.Trigger, c.Summary) }

// moment covers the trigger, the cause's work and the bounds' worst values. The scope of a bound that is judged
// as a whole, such as the entire run, counts only if nothing narrower is known.
func moment(group []diagnosis) *results.Span {
	var spans, scopes []results.Span
	for _, d := range group {
		if d.cause != nil {
			spans = append(spans, d.cause.Acted(), d.cause.SetOff.Fault.Acted, d.cause.Trigger.Fault.Acted)
			for _, f := range d.cause.Evidence {
				if isEffect(f) {
					spans = append(spans, f.Span)
				}
			}
		}
		switch b := d.bound; {
		case b.When == nil:
		case len(b.Scope) > 0 && b.When.From <= b.Scope[0].From && b.When.To >= b.Scope[len(b.Scope)-1].To:
			scopes = append(scopes, *b.When)
		default:
			spans = append(spans, *b.When)
		}
	}
	spans = slices.DeleteFunc(spans, func(s results.Span) bool { return s == results.Span{} })
	if len(spans) == 0 {
		spans = scopes
	}
	if len(spans) == 0 {
		return nil
	}
	whole := spans[0]
	for _, s := range spans {
		whole = results.Span{From: min(whole.From, s.From), To: max(whole.To, s.To)}
	}
	return &whole
}

// isEffect holds for the findings that say how much worse things were, and not why.
func isEffect(f diagnose.Finding) bool {
	return isAftermath(f) || slices.Contains([]diagnose.Claim{
		diagnose.MissRate, diagnose.MissOrFailureRate, diagnose.OtherMissRate, diagnose.VariedMissRate, diagnose.SlowRate, diagnose.FailureRate, diagnose.NotFoundRate,
	}, f.Claim)
}

func isAftermath(f diagnose.Finding) bool {
	return f.Claim == diagnose.StillFailing || f.Claim == diagnose.StillQueueing
}

func wordGroup(group []diagnosis) RunFinding {
	var f RunFinding
	var effects []string
	for _, d := range group {
		if !d.bound.OnlyFigure { // or else the bound's own line says it all
			effects = appendNew(effects, d.bound.Reason)
		}
	}
	if group[0].cause == nil {
		f = wordNarrowed(group)
	} else {
		f = wordCauses(group, len(effects) > 0)
	}
	f.Effect = join("; ", append(effects, f.Effect)...)
	return f
}

// wordCauses takes the effect from the evidence, unless the bounds have told it already.
func wordCauses(group []diagnosis, effectTold bool) RunFinding {
	causes := each(group, func(d diagnosis) *diagnose.Cause { return d.cause })
	// What began an overload is the cause to name, whichever bound saw it.
	lead := causes[max(slices.IndexFunc(causes, func(c *diagnose.Cause) bool { return c.Kind != diagnose.SustainedOverload }), 0)]
	setOff := lead.SetOff
	if lead.Kind == diagnose.SustainedOverload {
		setOff = lead.Trigger
	}
	// The trigger gives the step's type and time, so elsewhere its name is enough.
	word := func(f diagnose.Finding) string {
		if f.Fault == setOff.Fault {
			f.Fault.Type = ""
		}
		return wordFinding(f)
	}
	f := RunFinding{Kind: lead.Kind, Cause: word(lead.Summary), Trigger: wordFinding(setOff)}
	var evidence []diagnose.Finding
	for _, c := range append([]*diagnose.Cause{lead}, causes...) {
		evidence = appendNewClaims(evidence, c.Evidence)
		f.Fix = appendNew(f.Fix, c.Defences...)
	}
	effect := slices.IndexFunc(evidence, isAftermath)
	if effect >= 0 && lead.Kind != diagnose.SustainedOverload {
		f.Cause += sustainedItself
	}
	if effect < 0 && !effectTold {
		effect = slices.IndexFunc(evidence, isEffect)
	}
	for i, item := range evidence {
		switch {
		case i == effect:
			f.Effect = word(item)
		case item.Claim == diagnose.StaleFor && effectTold:
		default:
			f.Evidence = append(f.Evidence, word(item))
		}
	}
	return f
}

func wordNarrowed(group []diagnosis) RunFinding {
	f := RunFinding{Cause: noCause}
	var seen, against []diagnose.Finding
	var settings []diagnose.Setting
	for _, d := range group {
		if d.narrowed == nil {
			continue
		}
		seen = appendNewClaims(seen, d.narrowed.Seen)
		settings = appendNew(settings, d.narrowed.Settle...)
		for _, r := range d.narrowed.RuledOut {
			// What one bound rules out may still have broken another.
			if !slices.ContainsFunc(group, func(other diagnosis) bool {
				return !slices.ContainsFunc(other.narrowed.RuledOut, func(o diagnose.Rival) bool { return o.Kind == r.Kind })
			}) {
				against = appendNewClaims(against, []diagnose.Finding{r.Because})
			}
		}
	}
	f.Evidence = append(each(seen, wordFinding), each(against, func(f diagnose.Finding) string { return ruledOut + wordFinding(f) })...)
	f.Next = each(settings, func(s diagnose.Setting) string { return setting{s.Key, wordFinding(s.Shows)}.String() })
	return f
}

// appendNewClaims leaves out a finding that differs from an earlier one only in its figures, as when two bounds measure one event.
func appendNewClaims(list, more []diagnose.Finding) []diagnose.Finding {
	earlier := list
	for _, f := range more {
		if !slices.ContainsFunc(earlier, func(e diagnose.Finding) bool {
			return e.Claim == f.Claim && e.Name == f.Name && e.Key == f.Key && e.Route == f.Route && e.Fault == f.Fault
		}) {
			list = append(list, f)
		}
	}
	return list
}

func appendNew[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

type findingSummary struct {
	// Kind is left out if the recording shows no cause.
	Kind    diagnose.Kind `json:"kind,omitempty"`
	Cause   string        `json:"summary"`
	Trigger string        `json:"trigger,omitempty"`
	Effect  string        `json:"effect,omitempty"`
	// Assertions index the summary's own.
	Assertions []int        `json:"assertions"`
	Evidence   []string     `json:"evidence"`
	Fix        []string     `json:"fix"`
	Next       []string     `json:"next,omitempty"`
	When       *spanSummary `json:"when"`
}

func (v *View) summarizeFinding(f RunFinding) findingSummary {
	s := findingSummary{
		Kind: f.Kind, Cause: f.Cause, Trigger: f.Trigger, Effect: f.Effect, Assertions: []int{},
		Evidence: neverNull(f.Evidence), Fix: neverNull(f.Fix), Next: f.Next, When: summarizeSpan(f.When),
	}
	for i, b := range v.Bounds {
		if b.Finding == f.Number {
			s.Assertions = append(s.Assertions, i)
		}
	}
	return s
}
