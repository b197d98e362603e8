package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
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

	// places is set for a Portable.
	places yamldoc.Places
}

// loader fills in and checks a profile. Only its methods change one, so a profile is fixed once it is loaded.
type loader struct{ *Profile }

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
	if l.hasNaive {
		// Report a mistake in the naive overrides now, and not on the day when someone needs them.
		other, err := decode(path, text, Options{Naive: !options.Naive, Set: options.Set, Secrets: options.Secrets})
		switch {
		case err != nil && !options.Naive:
			return nil, err
		case err == nil && !reflect.DeepEqual(l.Assertions, other.Assertions):
			return nil, l.Locate(problem.At(assertionsKey, "naive sets a variable that a bound uses, and both runs must answer to the same bounds; give the bound a value of its own"))
		}
	}
	l.Name = cmp.Or(l.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if err := l.complete(); err != nil {
		return nil, l.Locate(err)
	}
	return l.Profile, nil
}

// Portable is a loaded profile as one document that needs no included file and no override. It has the typed credentials.
type Portable struct {
	Text   string         `json:"profile"`
	Places yamldoc.Places `json:"places,omitempty"`
}

// Portable returns the profile for another process, whose errors then name the files and lines that this one read.
func (p *Profile) Portable() (Portable, error) {
	text, err := p.document.Render(nil)
	return Portable{string(text), p.document.Places()}, err
}

// Parse loads the profile as if it were at path. Options.Naive only says how it was first loaded.
func (p Portable) Parse(path string, options Options) (*Profile, error) {
	options.places = p.Places
	return Parse(path, []byte(p.Text), options)
}

func decode(path string, text []byte, options Options) (*loader, error) {
	document, err := yamldoc.Parse(path, text)
	if err != nil {
		return nil, err
	}
	document.SetPlaces(options.places)
	l := &loader{Profile: &Profile{document: document, options: options, surveys: &atomic.Pointer[[]surveyed]{}}}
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

// applyOverrides makes one document of the file, its includes, its variables, the overrides and the environment.
// It also learns the typed credentials, before any message could quote one.
func (l *loader) applyOverrides(path string) error {
	for _, credential := range envproxy.Credentials() {
		l.Secrets().Add(credential)
	}
	settings, err := l.settings()
	if err != nil {
		return err
	}
	for _, setting := range settings {
		setting.Walk(l.registerTyped)
	}
	if err := include(l.document, settings); err != nil {
		return err
	}
	overrides, err := l.naiveOverrides(path)
	if err != nil {
		return err
	}
	overrides = append(overrides, settings...)
	// A value that an override replaces is still on the command line, and may still be valid.
	l.document.Walk(l.registerTyped)
	vars, err := l.document.TakeVars(overrides)
	if err == nil {
		err = override(l.document, vars, overrides)
	}
	if err != nil {
		return err
	}
	err = vars.Substitute(l.document)
	l.document.Walk(l.registerTyped)
	if err != nil {
		return l.Locate(err)
	}
	if err := vars.Unused(); err != nil {
		return err
	}
	err = fillEnvironment(l.document, l.Secrets())
	l.document.AnchorPrograms(isCommand)
	return l.Locate(err)
}

func include(document *yamldoc.Document, settings []yamldoc.Override) error {
	return document.Include(yamldoc.Includes{
		Overrides: settings, Own: []string{"name", "description"},
		Env: func(name string) (string, error) { return template.Expand(name, secrets.Getenv) },
	})
}

// override applies the overrides that do not set variables.
func override(document *yamldoc.Document, vars *yamldoc.Vars, overrides []yamldoc.Override) error {
	hasReferences := true
	for _, o := range overrides {
		if o.SetsVar() {
			continue
		}
		if top, _, _ := strings.Cut(o.Path, "."); top == yamldoc.IncludeKey {
			return o.Errorf(`files are included before any override; name the file by a variable, as in include: "${var:stage}.yaml", and set that`)
		}
		if hasReferences {
			// The path may lead into a variable's value. A faulty reference counts only if the overrides leave it there.
			_ = vars.Substitute(document)
		}
		hasReferences = o.UsesVar()
		if err := document.Apply(o); err != nil {
			return err
		}
	}
	return nil
}

// naiveOverrides takes the naive map out of the document, and returns what the options ask for of it.
func (l *loader) naiveOverrides(path string) ([]yamldoc.Override, error) {
	l.hasNaive = l.document.Has(naiveKey)
	overrides, err := l.document.TakeOverrides(naiveKey)
	if err != nil {
		return nil, err
	}
	for _, o := range overrides {
		o.Walk(l.registerTyped)
		if top, _, _ := strings.Cut(o.Path, "."); top == assertionsKey {
			return nil, o.Errorf("both runs must answer to the same bounds; remove this line")
		}
	}
	switch {
	case !l.options.Naive, l.options.places != nil:
		return nil, nil
	case l.hasNaive:
		return overrides, nil
	case l.document.Has("target"):
		return nil, fmt.Errorf("%s: --naive has nothing to switch off; add a naive: map of overrides, such as {target.url: ...}", path)
	}
	noDefences, err := yamldoc.NewOverride("--naive", "shop.defences", "[]")
	return []yamldoc.Override{noDefences}, err
}

// settings lists the overrides from the command line, in the order of applying.
func (l *loader) settings() ([]yamldoc.Override, error) {
	var overrides []yamldoc.Override
	var problems []error
	add := func(origin, key, value string) {
		o, err := yamldoc.NewOverride(origin, key, value)
		overrides, problems = append(overrides, o), append(problems, err)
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

// Bounds is a profile's assertions alone. Reading them needs no key file or log, and no variable but those in them.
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
	var overrides []yamldoc.Override
	for _, setting := range set {
		o, err := boundOverride(setting)
		if err != nil {
			return nil, err
		}
		overrides = append(overrides, o)
	}
	if err := include(document, overrides); err != nil {
		return nil, err
	}
	vars, err := document.TakeVars(overrides)
	if err == nil {
		err = override(document, vars, overrides)
	}
	if err != nil {
		return nil, err
	}
	b, own := &Bounds{document: document}, document.Only([]string{assertionsKey})
	err = vars.Substitute(own)
	if err == nil {
		err = fillEnvironment(own, &secrets.Registry{})
	}
	if err == nil {
		err = yamldoc.Decode(own, b)
	}
	if err != nil {
		return nil, own.Locate(err)
	}
	if err := vars.Unused(); err != nil {
		return nil, err
	}
	b.document = document.With(assertionsKey, own)
	b.Assertions, _, err = allowedIn(document, vars, plan).checkBounds(b.Assertions, plan)
	return b, own.Locate(err)
}

// allowedIn reads the explore block for the names of its faults, which bounds may use. A mistake in it is for Load to report.
func allowedIn(document *yamldoc.Document, vars *yamldoc.Vars, plan results.Plan) *Explore {
	var block struct {
		Explore Explore `yaml:"explore"`
	}
	own := document.Only([]string{exploreKey})
	_ = vars.Substitute(own)
	_ = yamldoc.Decode(own, &block)
	block.Explore.nameFaults(plan)
	return &block.Explore
}

func boundOverride(setting string) (none yamldoc.Override, _ error) {
	key, value, _ := strings.Cut(setting, "=")
	if top, _, _ := strings.Cut(strings.TrimSpace(key), "."); top != assertionsKey && top != yamldoc.VarsKey {
		return none, fmt.Errorf("--set %s: a recorded run can only be given other assertions; set a path such as assertions.0.max, or run the profile again", key)
	}
	if strings.TrimSpace(value) == "" {
		return none, fmt.Errorf("--set %s: the value is missing; write PATH=YAML, such as assertions.0.max=2s, or PATH=null to remove a key", key)
	}
	return yamldoc.NewOverride("--set", key, value)
}

// OnShop reports whether the rest of the profile is for the reference shop.
func (b *Bounds) OnShop() bool { return b.document.Has("shop") }

// Within returns the whole profile that other came from as YAML, with these assertions in place of its own.
func (b *Bounds) Within(other *Bounds) ([]byte, error) {
	return other.document.With(assertionsKey, b.document).Render(maskTyped)
}
