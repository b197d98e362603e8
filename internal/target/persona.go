package target

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/results"
)

const maxPersonas = 250

// Persona is a kind of visitor: the headers that it sends, and what it may and may not be shown.
type Persona struct {
	Headers   map[string]string `yaml:"headers" doc:"Added to the route's headers, such as a Cookie. An empty value removes one."`
	Session   string            `yaml:"session" doc:"The session under target.sessions in which this persona's requests are sent."`
	Private   []string          `yaml:"private" doc:"Texts that only this persona may see, in a body or a header. No output shows them."`
	MustSee   []Test            `yaml:"must_see" doc:"Tests of this persona's replies. One that has the field with another value is a leak."`
	NeverSees []string          `yaml:"never_sees" doc:"Texts that this persona may never see, in a body or a header."`
}

// Personas is a profile's personas block.
type Personas map[string]Persona

// Names are in the order that Request.Persona uses.
func (p Personas) Names() []string { return slices.Sorted(maps.Keys(p)) }

// Number is the Request.Persona of the named persona.
func (p Personas) Number(name string) int { return slices.Index(p.Names(), name) + 1 }

// Validate checks the block, for a target that need not be valid.
func (p Personas) Validate(config *Config, inputs Inputs) error {
	if len(p) > maxPersonas {
		return problem.At("", "%d personas are over the limit; use at most %d", len(p), maxPersonas)
	}
	var problems problem.List
	scope := config.Scope(inputs, false)
	scope.Variables[ValueVariable], scope.Variables[VersionVariable] = "", "" // only a read-back has these
	http2 := config.HTTP2
	for _, read := range config.Reads {
		http2 = http2 || read.HTTP2 != nil && *read.HTTP2
	}
	for _, name := range p.Names() {
		known := CapturedBy(config.Sessions[p[name].Session].Login)
		_, err := Headers{}.With("headers", p[name].Headers).Compile(config.WithCaptured(scope, known), http2)
		problems.Add(name, err)
		problems.Add(name, config.CheckSession(p[name].Session))
		problems.Add(name, p[name].checkEachHeaderOnce())
	}
	_, err := p.Compile(inputs.Env)
	problems.Add("", err)
	return problems.Err()
}

func (p Persona) checkEachHeaderOnce() error {
	spelled := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		if other, twice := spelled[strings.ToLower(name)]; twice {
			return problem.At("headers."+name, "%q is the same header; keep one, with both values in it", other)
		}
		spelled[strings.ToLower(name)] = name
	}
	return nil
}

// minPrivateLength keeps a private text from turning up by chance, and lets it be redacted.
const minPrivateLength = 4

// Rule is a results.Rule with what the recording must not hold. It has either a text or a test.
type Rule struct {
	results.Rule
	Text []byte
	Test Tester
	// Find gives the field that Test looks at.
	Find Finder
}

func (r Rule) key() string { return strings.TrimPrefix(r.String(), "personas.") }

// Rules lists what the personas may and may not see, in the order that a results.RuleSet uses.
func (p Personas) Rules(env func(string) (string, error)) []results.Rule {
	rules, _ := p.Compile(env) // Validate has accepted them
	var planned []results.Rule
	for _, r := range rules {
		if givesAway(rules, r.Quote) {
			r.Quote = ""
		}
		planned = append(planned, r.Rule)
	}
	return planned
}

// givesAway reports whether text holds a private text, or is a telling part of one, as a first name is of a full one.
func givesAway(rules []Rule, text string) bool {
	lower := bytes.ToLower([]byte(text))
	return len(text) >= minPrivateLength && slices.ContainsFunc(rules, func(r Rule) bool {
		if r.Kind != results.Private {
			return false
		}
		private := bytes.ToLower(r.Text)
		return bytes.Contains(lower, private) || bytes.Contains(private, lower)
	})
}

// Compile returns the same rules with their texts and tests.
func (p Personas) Compile(env func(string) (string, error)) ([]Rule, error) {
	var problems problem.List
	var rules []Rule
	add := func(r Rule, err error) {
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
			r.SentBy = slices.DeleteFunc(p.Names(), func(other string) bool { return other == name || !p[other].sends(r.Text, env) })
			add(r, err)
		}
	}
	if problems.Err() != nil {
		return nil, problems.Err()
	}
	return rules, contradictions(rules)
}

func textRule(planned results.Rule, text string, env func(string) (string, error)) (Rule, error) {
	if planned.Kind == results.NeverSees && mayQuote(text) {
		planned.Quote = text
	}
	text, err := template.Expand(text, env)
	switch {
	case err != nil:
	case strings.TrimSpace(text) == "":
		err = errors.New("the text is empty; write what to look for in replies, or remove it")
	case planned.Kind == results.Private && len(text) < minPrivateLength:
		err = fmt.Errorf("the text is so short that any reply may have it; use at least %d characters, such as an email address", minPrivateLength)
	}
	return Rule{Rule: planned, Text: []byte(text)}, err
}

func testRule(planned results.Rule, test Test, env func(string) (string, error)) (Rule, error) {
	planned.Quote, planned.Pattern = test.quote(), test.Equals == nil
	var envErr error
	if test.Equals != nil {
		var text string
		text, envErr = template.Expand(*test.Equals, env)
		test.Equals = &text
	}
	ask, err := test.Tester()
	find, _ := test.Finder() // Tester has the same complaints
	return Rule{Rule: planned, Test: ask, Find: find}, errors.Join(problem.Under("equals", envErr), err)
}

// quote is what the test expects, or empty if a report may not show that.
func (t Test) quote() string {
	expected := t.Matches
	if t.Equals != nil {
		expected = *t.Equals
	}
	namesCredential := slices.ContainsFunc([]string{t.Header, t.CSS, t.Attr, t.JSON, t.Regex}, secrets.NamesCredential)
	if namesCredential || strings.Contains(strings.ToLower(t.Header), "cookie") || !mayQuote(expected) {
		return ""
	}
	return expected
}

// MayQuoteSeen reports whether a report may quote a value that broke a rule. A leaked page can be a real user's, and
// a name or a balance looks like any other text. So it must be a currency's or a language's code, or what a rule expects.
func MayQuoteSeen(rules []Rule, text string) bool {
	expected := slices.ContainsFunc(rules, func(r Rule) bool { return r.Quote == text && !r.Pattern })
	return (expected || localeCode.MatchString(text)) && !givesAway(rules, text)
}

var localeCode = regexp.MustCompile(`^(?:[A-Z]{2,3}|[a-z]{2}(?:[-_][A-Za-z]{2})?|\p{Sc})$`)

// mayQuote reports whether a report may quote a rule's text. It may not if that
// is long, comes from the environment, or looks like a token or an email address.
func mayQuote(text string) bool {
	const maxLength = 80
	return len(text) <= maxLength && !strings.Contains(text, "${") && !strings.Contains(text, "@") && secrets.MaskTokens(text) == text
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
func contradictions(rules []Rule) error {
	var problems problem.List
	for _, part := range rules {
		for _, whole := range rules {
			if whole.Kind != results.Private || part.Test != nil || !bytes.Contains(whole.Text, part.Text) {
				continue
			}
			if part.Kind == results.NeverSees && part.Persona == whole.Persona {
				problems.Addf(part.key(), "%s has this text in it, and is the persona's own; remove one of them", whole)
				break
			}
			if part.Kind == results.Private && !Owns(rules, whole.Persona, part.Text) {
				problems.Addf(part.key(), "%s has this text in it, so that persona's own page would count as a leak; lengthen this one, as by its closing quote", whole)
				break
			}
		}
	}
	return problems.Err()
}

// Owns reports whether text is one of the persona's private ones. Several personas may share one.
func Owns(rules []Rule, persona string, text []byte) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool {
		return r.Kind == results.Private && r.Persona == persona && bytes.Equal(r.Text, text)
	})
}
