package results

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"math/bits"
	"strings"
)

// MostRules is how many rules a run's personas can have together.
const MostRules = 256

// RuleKind is the key of a persona under which a rule stands.
type RuleKind string

// The kinds of rule.
const (
	Private   RuleKind = "private"
	MustSee   RuleKind = "must_see"
	NeverSees RuleKind = "never_sees"
)

// Rule is one thing that a persona may or may not be shown. It names the place
// in the profile, and never the text.
type Rule struct {
	Persona string   `json:"persona"`
	Kind    RuleKind `json:"kind"`
	Index   int      `json:"index"`
	// Field is where a MustSee rule looks, as in "json: currency".
	Field string `json:"field,omitempty"`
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
