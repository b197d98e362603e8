package results

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"time"
)

// MostRules is how many rules a run's personas can have together.
const MostRules = 256

// AnotherKey is the Rule of a Leak that broke no persona's rule: the reply was another key's.
const AnotherKey = -1

// RuleKind is the key of a persona under which a rule stands.
type RuleKind string

// The kinds of rule.
const (
	Private   RuleKind = "private"
	MustSee   RuleKind = "must_see"
	NeverSees RuleKind = "never_sees"
)

// Rule is one thing that a persona may or may not be shown.
type Rule struct {
	Persona string   `json:"persona"`
	Kind    RuleKind `json:"kind"`
	Index   int      `json:"index"`
	// Field is where a MustSee rule looks, as in "json: currency".
	Field string `json:"field,omitempty"`
	// Quote is what a MustSee rule expects, or what a NeverSees rule forbids. It is empty if it may be private or secret.
	Quote string `json:"quote,omitempty"`
	// Pattern is set if a MustSee rule's Quote is a regular expression.
	Pattern bool `json:"pattern,omitempty"`
	// SentBy names the other personas that have a NeverSees rule's text in their headers.
	SentBy []string `json:"sent_by,omitempty"`
}

// String is the rule's key in the profile.
func (r Rule) String() string { return fmt.Sprintf("personas.%s.%s.%d", r.Persona, r.Kind, r.Index) }

// RuleSet holds indexes into Plan.Rules. Its text is hexadecimal, with rule 0 in the first byte's lowest bit.
type RuleSet [MostRules / 64]uint64

// Set puts a rule in, if the condition holds.
func (s *RuleSet) Set(rule int, condition bool) {
	if condition {
		s[rule/64] |= 1 << (rule % 64)
	}
}

// Has reports whether the rule is in the set.
func (s RuleSet) Has(rule int) bool { return rule < MostRules && s[rule/64]>>(rule%64)&1 == 1 }

// Any reports whether the set has a rule.
func (s RuleSet) Any() bool { return s != RuleSet{} }

// Or has the rules that are in either set.
func (s RuleSet) Or(other RuleSet) RuleSet {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// And has the rules that are in both sets.
func (s RuleSet) And(other RuleSet) RuleSet {
	for i := range s {
		s[i] &= other[i]
	}
	return s
}

// Without has the rules that are not in other.
func (s RuleSet) Without(other RuleSet) RuleSet {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

func (s RuleSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// MarshalText leaves out the zero bytes at the end.
func (s RuleSet) MarshalText() ([]byte, error) {
	var packed []byte
	for _, word := range s {
		packed = binary.LittleEndian.AppendUint64(packed, word)
	}
	return hex.AppendEncode(nil, []byte(strings.TrimRight(string(packed), "\x00"))), nil
}

// UnmarshalText reads what MarshalText writes.
func (s *RuleSet) UnmarshalText(text []byte) error {
	var packed [MostRules / 8]byte
	if len(text) > 2*len(packed) {
		return fmt.Errorf("a set has over %d rules", MostRules)
	}
	_, err := hex.Decode(packed[:], text)
	for i := range s {
		s[i] = binary.LittleEndian.Uint64(packed[8*i:])
	}
	return err
}

// maxLeaks bounds the kinds of leak that are described in one flush. The cells count them all.
const maxLeaks = 200

// Search is what the personas' rules found in one reply, whatever its status.
type Search struct {
	// Done is set if a whole reply came, and Unreadable if its body could not be uncompressed.
	Done, Unreadable bool
	// Viewer is the persona that asked, or empty.
	Viewer        string
	Status        int
	Hit, HitField bool
	// Matched has the rules whose text was found or whose test held, and InHeader those found in a header.
	Matched, InHeader RuleSet
	// Broken has the rules that forbid the viewer this reply.
	Broken RuleSet
	// Wrong is nil unless a MustSee rule was broken.
	Wrong *WrongValues
	// Confirmed and Tested are as in Privacy.
	Confirmed, Tested RuleSet
	// KeyChecked is set if the reply could have given itself away as another key's, and Stray if it did.
	KeyChecked bool
	Stray      *Stray
}

// WrongValues has what a reply showed in place of what MustSee rules expect, by index into Plan.Rules.
type WrongValues map[int]string

// Stray is how a reply was known to be another key's.
type Stray struct {
	// Of is the key whose reply it was.
	Of string `json:"of"`
	// Value had been written to that key, and the source of truth denied it for this one. It is empty if the reply's id told.
	Value string `json:"value,omitempty"`
}

// Include adds the search of an earlier reply to the same read. The status and the hit are those of a reply that leaked, if one did.
func (s *Search) Include(earlier Search) {
	other := earlier
	if !s.Done || earlier.Broken.Any() && !s.Broken.Any() {
		*s, other = earlier, *s
	}
	s.Unreadable, s.Wrong = s.Unreadable || other.Unreadable, cmp.Or(s.Wrong, other.Wrong)
	s.Matched, s.InHeader, s.Broken = s.Matched.Or(other.Matched), s.InHeader.Or(other.InHeader), s.Broken.Or(other.Broken)
	s.Confirmed, s.Tested = s.Confirmed.Or(other.Confirmed), s.Tested.Or(other.Tested)
}

// Privacy sums up the searches of replies.
type Privacy struct {
	// Searched counts the replies, Unreadable those of which only the headers could
	// be searched, and Leaks those that broke any rule.
	Searched   int64 `json:"searched,omitempty"`
	Unreadable int64 `json:"unreadable,omitempty"`
	Leaks      int64 `json:"leaks,omitempty"`
	// Confirmed has the rules that were seen to fit the target: the
	// persona was shown its own private text, or a must_see field.
	Confirmed RuleSet `json:"confirmed,omitzero"`
	// Tested has the rules that a careless cache would have broken: someone else had been given a
	// reply for the same address which the viewer must not get. Chances counts the replies that tested any.
	Tested  RuleSet `json:"tested,omitzero"`
	Chances int64   `json:"chances,omitempty"`
	// KeysChecked counts the replies that could have given themselves away as another key's. Leaks includes those that did.
	KeysChecked int64 `json:"keys_checked,omitempty"`
}

func (p *Privacy) add(other Privacy) {
	p.Searched += other.Searched
	p.Unreadable += other.Unreadable
	p.Leaks += other.Leaks
	p.Chances += other.Chances
	p.KeysChecked += other.KeysChecked
	p.Confirmed, p.Tested = p.Confirmed.Or(other.Confirmed), p.Tested.Or(other.Tested)
}

func (p *Privacy) count(s *Search) {
	p.add(Privacy{
		Searched: 1, Unreadable: oneIf(s.Unreadable), Leaks: oneIf(s.Broken.Any() || s.Stray != nil),
		Confirmed: s.Confirmed, Tested: s.Tested, Chances: oneIf(s.Tested.Any()), KeysChecked: oneIf(s.KeyChecked),
	})
}

// Leak sums up the replies by which one workload's viewer broke one rule.
type Leak struct {
	// Workload indexes Plan.Workloads, and Rule indexes Plan.Rules or is AnotherKey.
	Workload int `json:"workload"`
	Rule     int `json:"rule"`
	// Viewer is empty for requests without a persona.
	Viewer string `json:"viewer,omitempty"`
	// Owner is the persona whose reply it seems to have been, if that is known.
	Owner string `json:"owner,omitempty"`
	Count int64  `json:"count"`
	// Shared is the part of Count that broke another rule too, and belongs to that Leak.
	// So Count less Shared, over all of a run's leaks, counts each reply once.
	Shared int64 `json:"shared,omitempty"`
	// Hits and Misses count the replies that said which they were.
	Hits      int64 `json:"hits,omitempty"`
	Misses    int64 `json:"misses,omitempty"`
	InHeaders int64 `json:"in_headers,omitempty"`
	// First and Last are when the requests were due. Key and Status are the first one's.
	First  time.Duration `json:"first"`
	Last   time.Duration `json:"last"`
	Key    string        `json:"key"`
	Status int           `json:"status"`
	// Seen is what the first one showed in place of a MustSee rule's Quote. It is empty if it may be private or secret.
	Seen string `json:"seen,omitempty"`
	// Stray is the first one's too, and is set only if Rule is AnotherKey.
	Stray Stray `json:"stray,omitzero"`
}

type leakID struct {
	workload, rule int
	viewer, owner  string
}

func (l *Leak) id() leakID { return leakID{l.Workload, l.Rule, l.Viewer, l.Owner} }

func (l *Leak) merge(part Leak) {
	if part.First < l.First || part.First == l.First && part.Key != "" && part.Key < l.Key {
		l.First, l.Key, l.Status, l.Seen, l.Stray = part.First, part.Key, part.Status, part.Seen, part.Stray
	}
	l.Last = max(l.Last, part.Last)
	l.Count += part.Count
	l.Shared += part.Shared
	l.Hits += part.Hits
	l.Misses += part.Misses
	l.InHeaders += part.InHeaders
}

// leakList gathers the leaks between two flushes.
type leakList struct {
	rules []Rule
	leaks []Leak
	index map[leakID]int
}

func (list *leakList) add(o *Outcome) {
	s := o.Search
	gravest := list.gravest(s.Broken)
	for rule := range s.Broken.all() {
		leak := Leak{Rule: rule, Owner: list.owner(rule, s), Shared: oneIf(rule != gravest), InHeaders: oneIf(s.InHeader.Has(rule))}
		if s.Wrong != nil && list.rules[rule].Quote != "" {
			leak.Seen = (*s.Wrong)[rule]
		}
		list.count(o, leak)
	}
	if s.Stray != nil {
		list.count(o, Leak{Rule: AnotherKey, Shared: oneIf(s.Broken.Any()), Stray: *s.Stray})
	}
}

// gravest is the rule to which a reply that broke several belongs: the first about a private text, or else the first.
func (list *leakList) gravest(broken RuleSet) int {
	first := MostRules
	for rule := range broken.all() {
		if list.rules[rule].Kind == Private {
			return rule
		}
		first = min(first, rule)
	}
	return first
}

// count adds one reply to its kind of leak.
func (list *leakList) count(o *Outcome, next Leak) {
	s := o.Search
	next.Workload, next.Viewer, next.Count, next.First, next.Last = o.Workload, s.Viewer, 1, o.Due, o.Due
	next.Status, next.Hits, next.Misses = s.Status, oneIf(s.Hit), oneIf(s.HitField && !s.Hit)
	at, known := list.index[next.id()]
	if !known && len(list.leaks) == maxLeaks {
		return
	}
	if !known || o.Due < list.leaks[at].First {
		next.Key = string(o.Key)
	}
	upsert(&list.leaks, list.index, next.id(), next, (*Leak).merge)
}

func (list *leakList) owner(broken int, s *Search) string {
	switch rule := list.rules[broken]; {
	case rule.Kind == Private:
		return rule.Persona
	case len(rule.SentBy) == 1:
		return rule.SentBy[0]
	case rule.Kind == NeverSees:
		return ""
	}
	// A value that several personas expect is nobody's in particular.
	owner := ""
	for i := range s.Matched.all() {
		if other := list.rules[i]; other.Field == list.rules[broken].Field && other.Persona != s.Viewer && other.Persona != owner {
			if owner != "" {
				return ""
			}
			owner = other.Persona
		}
	}
	return owner
}

func (list *leakList) drain(redact func(string) string) []record {
	var records []record
	for _, leak := range list.leaks {
		leak.Key, leak.Stray = redact(leak.Key), Stray{redact(leak.Stray.Of), redact(leak.Stray.Value)}
		if redact(leak.Seen) != leak.Seen {
			leak.Seen = "" // the rest of a value with a private text in it is likely private too
		}
		records = append(records, record{Leak: &leak})
	}
	list.leaks = list.leaks[:0]
	clear(list.index)
	return records
}

func (b *builder) addLeak(leak Leak) error {
	if leak.Rule < AnotherKey || leak.Rule >= len(b.recording.Plan.Rules) {
		return fmt.Errorf("the plan has no rule number %d", leak.Rule)
	}
	upsert(&b.recording.Leaks, b.leaks, leak.id(), leak, (*Leak).merge)
	return b.checkWorkload(leak.Workload)
}

// SendsAs reports whether any of the workload's reads are the named persona's. Replies to writes are not searched.
func (w Workload) SendsAs(persona string) bool {
	return !w.Writes && slices.Contains(w.Personas, persona)
}
