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

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/profiles/builtin"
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
	p, err := decode(path, text, options)
	if err != nil {
		return nil, err
	}
	if !options.Naive && p.hasNaive {
		// A mistake there should not wait for the day when someone needs it.
		if _, err := decode(path, text, Options{Naive: true, Set: options.Set, Secrets: options.Secrets}); err != nil {
			return nil, err
		}
	}
	p.Name = cmp.Or(p.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if err := p.complete(); err != nil {
		return nil, p.Locate(err)
	}
	return p, nil
}

func decode(path string, text []byte, options Options) (*Profile, error) {
	document, err := yamldoc.Parse(path, text)
	if err != nil {
		return nil, err
	}
	p := &Profile{document: document, options: options, hasNaive: document.Has(naiveKey)}
	if err := p.applyOverrides(path); err != nil {
		return nil, err
	}
	err = yamldoc.Decode(document, p)
	if p.Version != Version {
		// The other problems are then likely to be keys of that version.
		err = problem.At("version", "this cachedrill reads only version %d; write that, or upgrade cachedrill", Version)
	}
	return p, document.Locate(err)
}

// applyOverrides also learns the typed credentials, before any message could quote one.
func (p *Profile) applyOverrides(path string) error {
	overrides, err := p.overrides(path)
	if err != nil {
		return err
	}
	// A value that an override replaces is still on the command line, and may still be valid.
	p.document.Walk(p.keepTyped)
	for _, override := range overrides {
		override.Walk(p.keepTyped)
		if err := p.document.Apply(override); err != nil {
			return err
		}
	}
	if len(overrides) > 0 {
		p.document.Walk(p.keepTyped)
	}
	return nil
}

// overrides lists what the options ask for, in the order of applying.
func (p *Profile) overrides(path string) ([]yamldoc.Override, error) {
	overrides, err := p.document.TakeOverrides(naiveKey)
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
	case !p.options.Naive:
		overrides = nil
	case p.hasNaive:
	case p.document.Has("target"):
		return nil, fmt.Errorf("%s: --naive has nothing to switch off; add a naive: map of overrides, such as {target.url: ...}", path)
	default:
		add("--naive", "shop.defences", "[]")
	}
	for _, setting := range p.options.Set {
		key, value, found := strings.Cut(setting, "=")
		if !found || strings.TrimSpace(value) == "" {
			return nil, fmt.Errorf("--set %s: the value is missing; write PATH=YAML, such as workloads.catalog.rate=500/s, or PATH=null to remove a key", key)
		}
		add("--set", key, value)
	}
	if p.options.Seed != nil {
		add("--seed", "seed", strconv.FormatUint(*p.options.Seed, 10))
	}
	return overrides, errors.Join(problems...)
}
