package profile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

// Standalone returns the profile as YAML that gives the same run from a file in dir, under a comment.
//
// It has no typed credential. It takes those from the file that they were typed into, by including it;
// where that would not give the same profile, it refers to environment variables, which the comment names.
func (p *Profile) Standalone(comment, dir string) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	trial := p
	if p.base == nil {
		trial, err = p.WithSchedule(p.Schedule())
		if err != nil {
			return nil, err
		}
	}
	own := *trial
	l := &loader{Profile: &own}
	if len(l.Commands()) > 0 {
		// A command may need its folder for anything, such as a script among its arguments.
		l.CommandDir = l.pathFrom(dir, trial.Dir())
		l.rewrite("command_dir")
		l.CommandDir = trial.Dir()
	}
	text, notes, err := l.withoutCredentials(dir)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	for line := range strings.Lines(strings.TrimSpace(p.Secrets().Redact(comment) + "\n" + notes)) {
		out.WriteString(strings.TrimSpace("# "+unprintable.ReplaceAllString(line, " ")) + "\n")
	}
	return append(out.Bytes(), text...), nil
}

// unprintable has what would end a comment, or is not allowed in one.
var unprintable = regexp.MustCompile(`[\pC\p{Zl}\p{Zp}]`)

// pathFrom names a file as seen from dir. The path is relative if both are in one project, which can then move as a whole.
func (p *Profile) pathFrom(dir, file string) string {
	working, _ := os.Getwd() // without one, the profile's folder decides
	within := func(root, path string) bool {
		relative, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(relative)
	}
	relative, err := filepath.Rel(dir, file)
	if err == nil && (within(p.document.Dir(), dir) || within(working, dir) && within(working, file)) {
		return filepath.ToSlash(relative)
	}
	return file
}

func (l *loader) withoutCredentials(dir string) (text []byte, notes string, err error) {
	moved := l.document.WithPaths(func(path []string, file string) string {
		if isCommand(path) {
			return filepath.ToSlash(asProgram(l.Dir(), file))
		}
		return l.pathFrom(dir, file)
	})
	mask := l.credentialMasker()
	text, err = moved.Render(mask)
	if err != nil || !bytes.Contains(text, []byte(secrets.Mask)) {
		return text, "", err
	}
	source, err := filepath.Abs(l.document.Name())
	if err != nil {
		return nil, "", err
	}
	dropped := slices.DeleteFunc([]string{"seed", "warm_up", "chaos", assertionsKey, "abort", exploreKey}, func(key string) bool { return !l.base.document.Has(key) })
	if l.base.hasNaive {
		dropped = append(dropped, naiveKey)
	}
	text, err = moved.Including(l.pathFrom(dir, source), mask, dropped).Render(mask)
	if err == nil && l.saysTheSame(dir, text) {
		return text, "The credentials that are typed into the included profile stay there.", nil
	}
	var variables []string
	text, err = moved.Render(func(path, values []string) []string {
		values = mask(path, values)
		for i := range values {
			for strings.Contains(values[i], secrets.Mask) {
				name := "CACHEDRILL_SECRET_" + strconv.Itoa(len(variables)+1)
				values[i] = strings.Replace(values[i], secrets.Mask, "${env:"+name+"}", 1)
				variables = append(variables, fmt.Sprintf("Set %s to the credential that was typed into %s.", name, strings.Join(path, ".")))
			}
		}
		return values
	})
	return text, strings.Join(variables, "\n"), err
}

// asProgram names a program as seen from the folder that it runs in, so that it is not looked up in PATH.
func asProgram(dir, file string) string {
	relative, err := filepath.Rel(dir, file)
	if err != nil {
		return file
	}
	return "." + string(filepath.Separator) + relative
}

// saysTheSame reports whether text, in a file in dir, would load as this profile.
func (l *loader) saysTheSame(dir string, text []byte) bool {
	other, err := decode(filepath.Join(dir, "finding.yaml"), text, Options{Secrets: &secrets.Registry{}})
	if err != nil || other.Dir() != l.Dir() && len(l.Commands()) > 0 {
		return false
	}
	anchored := func(p Profile) *yamldoc.Document {
		p.CommandDir = ""
		moved := &loader{Profile: &p}
		moved.rewrite("command_dir")
		return p.document.WithPaths(func(path []string, file string) string {
			if isCommand(path) {
				return filepath.ToSlash(asProgram(l.Dir(), file))
			}
			return file
		})
	}
	return !other.hasNaive && anchored(*other.Profile).Equal(anchored(*l.Profile))
}

// credentialMasker masks what Resolved does, but for the reference shop's made-up visitors, whom the built-in drills show to everyone.
func (p *Profile) credentialMasker() yamldoc.Edit {
	mask := p.masker(p.privateTexts())
	return func(path, values []string) []string {
		masked := mask(path, values)
		for i, value := range values {
			if p.Shop != nil && masked[i] != value && path[0] == "personas" && inBuiltinDrill(value) {
				masked[i] = value
			}
		}
		return masked
	}
}

// inBuiltinDrill reports whether a built-in drill has the text as a whole value.
func inBuiltinDrill(value string) bool {
	whole := regexp.MustCompile(`(: |\[)"?` + regexp.QuoteMeta(value) + `"?[]}]`)
	return slices.ContainsFunc(builtin.Names(), func(name string) bool {
		text, _ := builtin.YAML(name) // it is among the names
		return whole.Match(text)
	})
}
