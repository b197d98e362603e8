package target

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/results"
)

// shortestPrivate keeps a private text from turning up by chance, and lets it be redacted.
const shortestPrivate = 4

// rule is a results.Rule with what the recording must not hold. It has either a text or a test.
type rule struct {
	results.Rule
	text []byte
	test tester
}

func (r rule) key() string { return strings.TrimPrefix(r.String(), "personas.") }

// Rules lists what the personas may and may not see, in the order that a results.RuleSet uses.
func (p Personas) Rules(env func(string) (string, error)) []results.Rule {
	rules, _ := p.rules(env) // Validate has accepted them
	var planned []results.Rule
	for _, r := range rules {
		planned = append(planned, r.Rule)
	}
	return planned
}

func (p Personas) rules(env func(string) (string, error)) ([]rule, error) {
	var problems problem.List
	var rules []rule
	add := func(r rule, err error) {
		rules = append(rules, r)
		problems.Add(r.key(), err)
	}
	for _, name := range p.Names() {
		persona := p[name]
		if len(rules)+len(persona.Private)+len(persona.MustSee)+len(persona.NeverSees) > results.MostRules {
			return nil, problem.At("", "together they have over %d items under private, must_see and never_sees; keep the most telling", results.MostRules)
		}
		for i, text := range persona.Private {
			add(textRule(results.Rule{Persona: name, Kind: results.Private, Index: i}, text, env))
		}
		for i, test := range persona.MustSee {
			add(testRule(results.Rule{Persona: name, Kind: results.MustSee, Index: i, Field: test.String()}, test, env))
		}
		for i, text := range persona.NeverSees {
			r, err := textRule(results.Rule{Persona: name, Kind: results.NeverSees, Index: i}, text, env)
			r.SentBy = slices.DeleteFunc(p.Names(), func(other string) bool { return other == name || !p[other].sends(r.text, env) })
			add(r, err)
		}
	}
	if problems.Err() != nil {
		return nil, problems.Err()
	}
	return rules, contradictions(rules)
}

func textRule(planned results.Rule, text string, env func(string) (string, error)) (rule, error) {
	text, err := template.Expand(text, env)
	switch {
	case err != nil:
	case strings.TrimSpace(text) == "":
		err = errors.New("the text is empty; write what to look for in replies, or remove it")
	case planned.Kind == results.Private && len(text) < shortestPrivate:
		err = fmt.Errorf("the text is so short that any reply may have it; use at least %d characters, such as an email address", shortestPrivate)
	}
	return rule{Rule: planned, text: []byte(text)}, err
}

func testRule(planned results.Rule, test Test, env func(string) (string, error)) (rule, error) {
	var envErr error
	if test.Equals != nil {
		var text string
		text, envErr = template.Expand(*test.Equals, env)
		test.Equals = &text
	}
	find, findErr := test.finder()
	ask, err := test.tester(find)
	return rule{Rule: planned, test: ask}, errors.Join(problem.Under("equals", envErr), findErr, err)
}

// sends reports whether text is in one of the persona's headers.
func (p Persona) sends(text []byte, env func(string) (string, error)) bool {
	for _, value := range p.Headers {
		if expanded, err := template.Expand(value, env); err == nil {
			value = expanded
		}
		if strings.Contains(value, string(text)) {
			return true
		}
	}
	return false
}

// contradictions refuses rules by which a persona's own page would be a leak.
func contradictions(rules []rule) error {
	var problems problem.List
	for _, part := range rules {
		for _, whole := range rules {
			if whole.Kind != results.Private || part.test != nil || !bytes.Contains(whole.text, part.text) {
				continue
			}
			if part.Kind == results.NeverSees && part.Persona == whole.Persona {
				problems.Addf(part.key(), "%s has this text in it, and is the persona's own; remove one of them", whole)
				break
			}
			if part.Kind == results.Private && !owns(rules, whole.Persona, part.text) {
				problems.Addf(part.key(), "%s has this text in it, so that persona's own page would count as a leak; lengthen this one, as by its closing quote", whole)
				break
			}
		}
	}
	return problems.Err()
}

// owns reports whether text is one of the persona's private ones. Several personas may share one.
func owns(rules []rule, persona string, text []byte) bool {
	return slices.ContainsFunc(rules, func(r rule) bool {
		return r.Kind == results.Private && r.Persona == persona && bytes.Equal(r.text, text)
	})
}
