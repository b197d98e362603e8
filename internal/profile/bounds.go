package profile

import (
	"fmt"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/results"
)

const assertionsKey = "assertions"

// Bounds is a profile's assertions alone. Reading them needs no environment variable, key file or log.
type Bounds struct {
	Assertions []assertions.Assertion `yaml:"assertions"`

	document *yamldoc.Document
}

// LoadBounds reads the assertions of a file or a built-in profile, applies overrides
// in the form PATH=YAML, and checks the outcome against the plan of a recorded run.
func LoadBounds(source string, set []string, plan results.Plan) (*Bounds, error) {
	text, err := Read(source)
	if err != nil {
		return nil, err
	}
	document, err := yamldoc.Parse(source, text)
	if err != nil {
		return nil, err
	}
	for _, setting := range set {
		if err := overrideBound(document, setting); err != nil {
			return nil, err
		}
	}
	b := &Bounds{document: document}
	if err := yamldoc.Decode(document.Only([]string{assertionsKey}), b); err != nil {
		return nil, document.Locate(err)
	}
	var problems problem.List
	for i, a := range b.Assertions {
		problems.Add(fmt.Sprintf("%s.%d", assertionsKey, i), a.Validate(plan))
	}
	return b, document.Locate(problems.Err())
}

func overrideBound(document *yamldoc.Document, setting string) error {
	key, value, _ := strings.Cut(setting, "=")
	if top, _, _ := strings.Cut(strings.TrimSpace(key), "."); top != assertionsKey {
		return fmt.Errorf("--set %s: a recorded run can only be given other assertions; set a path such as assertions.0.max, or run the profile again", key)
	}
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("--set %s: the value is missing; write PATH=YAML, such as assertions.0.max=2s, or PATH=null to remove a key", key)
	}
	override, err := yamldoc.NewOverride("--set", key, value)
	if err != nil {
		return err
	}
	return document.Apply(override)
}

// OnShop reports whether the rest of the profile is for the reference shop.
func (b *Bounds) OnShop() bool { return b.document.Has("shop") }

// Within returns the whole profile that other came from as YAML, with these assertions in place of its own.
func (b *Bounds) Within(other *Bounds) ([]byte, error) {
	return other.document.With(assertionsKey, b.document).Render(maskTyped)
}
