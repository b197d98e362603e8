package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/results"
)

const naiveKey = "naive"

// Options change a profile as it is loaded. The zero value changes nothing.
type Options struct {
	// Naive applies the profile's naive overrides, before Set.
	Naive bool
	// Set holds overrides in the form PATH=YAML.
	Set  []string
	Seed *uint64
	// Scale multiplies every read rate. 0 stands for 1.
	Scale float64
	// Secrets, if set, is told of every secret that the profile uses.
	Secrets *secrets.Registry
}

// loader fills in and checks a profile. Only its methods change one, so a profile is fixed once it is loaded.
type loader struct {
	*Profile
	hasNaive bool
}

// Load reads the profile in a file, or else the built-in one of that name.
// An error has a line for each problem, with its place and a remedy.
func Load(source string, options Options) (*Profile, error) {
	text, err := Read(source)
	if err != nil {
		return nil, err
	}
	return Parse(source, text, options)
}

// Read returns the text of a file, or else of the built-in profile of that name.
func Read(source string) ([]byte, error) {
	info, err := os.Stat(source)
	if drill, notBuiltin := builtin.YAML(source); notBuiltin == nil && (err != nil || info.IsDir()) {
		return drill, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: there is no such file or built-in profile; check the path, or see \"cachedrill list\"", source)
	}
	text, _, err := inputfile.Profile.Read(source)
	return text, err
}

// Parse is Load for text that was read from the given path.
func Parse(path string, text []byte, options Options) (*Profile, error) {
	options.Scale = cmp.Or(options.Scale, 1)
	options.Secrets = cmp.Or(options.Secrets, &secrets.Registry{})
	l, err := decode(path, text, options)
	if err != nil {
		return nil, err
	}
	if !options.Naive && l.hasNaive {
		// Report a mistake in the naive overrides now, and not on the day when someone needs them.
		if _, err := decode(path, text, Options{Naive: true, Set: options.Set, Secrets: options.Secrets}); err != nil {
			return nil, err
		}
	}
	l.Name = cmp.Or(l.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if err := l.complete(); err != nil {
		return nil, l.Locate(err)
	}
	return l.Profile, nil
}

func decode(path string, text []byte, options Options) (*loader, error) {
	document, err := yamldoc.Parse(path, text)
	if err != nil {
		return nil, err
	}
	l := &loader{&Profile{document: document, options: options}, document.Has(naiveKey)}
	if err := l.applyOverrides(path); err != nil {
		return nil, err
	}
	err = yamldoc.Decode(document, l.Profile)
	if l.Version != Version {
		// The other problems are then likely to be keys of that version.
		err = problem.At("version", "this cachedrill reads only version %d; write that, or upgrade cachedrill", Version)
	}
	return l, document.Locate(err)
}

// applyOverrides also learns the typed credentials, before any message could quote one.
func (l *loader) applyOverrides(path string) error {
	overrides, err := l.overrides(path)
	if err != nil {
		return err
	}
	// A value that an override replaces is still on the command line, and may still be valid.
	l.document.Walk(l.registerTyped)
	for _, override := range overrides {
		override.Walk(l.registerTyped)
		if err := l.document.Apply(override); err != nil {
			return err
		}
	}
	if len(overrides) > 0 {
		l.document.Walk(l.registerTyped)
	}
	return nil
}

// overrides lists what the options ask for, in the order of applying.
func (l *loader) overrides(path string) ([]yamldoc.Override, error) {
	overrides, err := l.document.TakeOverrides(naiveKey)
	if err != nil {
		return nil, err
	}
	for _, override := range overrides {
		if top, _, _ := strings.Cut(override.Path, "."); top == "assertions" {
			return nil, override.Errorf("both runs must answer to the same bounds; remove this line")
		}
	}
	var problems []error
	add := func(origin, key, value string) {
		override, err := yamldoc.NewOverride(origin, key, value)
		overrides, problems = append(overrides, override), append(problems, err)
	}
	switch {
	case !l.options.Naive:
		overrides = nil
	case l.hasNaive:
	case l.document.Has("target"):
		return nil, fmt.Errorf("%s: --naive has nothing to switch off; add a naive: map of overrides, such as {target.url: ...}", path)
	default:
		add("--naive", "shop.defences", "[]")
	}
	for _, setting := range l.options.Set {
		key, value, found := strings.Cut(setting, "=")
		if !found || strings.TrimSpace(value) == "" {
			return nil, fmt.Errorf("--set %s: the value is missing; write PATH=YAML, such as workloads.catalog.rate=500/s, or PATH=null to remove a key", key)
		}
		add("--set", key, value)
	}
	if l.options.Seed != nil {
		add("--seed", "seed", strconv.FormatUint(*l.options.Seed, 10))
	}
	return overrides, errors.Join(problems...)
}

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
