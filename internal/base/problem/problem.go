// Package problem ties a configuration error to the profile key that caused it,
// so that the package which owns a key can complain without knowing about files.
package problem

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is something wrong with one profile key.
type Problem struct {
	// Key is a dotted path; list items go by index, as in "stages.0.rate".
	// It may be empty, or name a key that is missing.
	Key string
	// Message says what is wrong and, after a semicolon, what to do.
	Message string
}

func (p *Problem) Error() string {
	if p.Key == "" {
		return p.Message
	}
	return p.Key + ": " + p.Message
}

// At returns a problem with the given key.
func At(key, format string, args ...any) error {
	return &Problem{Key: key, Message: fmt.Sprintf(format, args...)}
}

// Under puts every problem in err below the key prefix. It returns nil if err is nil.
func Under(prefix string, err error) error {
	var moved []error
	for _, p := range All(err) {
		moved = append(moved, &Problem{Key: strings.Trim(prefix+"."+p.Key, "."), Message: p.Message})
	}
	return errors.Join(moved...)
}

// All flattens joined errors. An error that is no Problem gets an empty key.
func All(err error) []*Problem {
	switch err := err.(type) { //nolint:errorlint // a wrapped problem keeps its wrapper's words
	case nil:
		return nil
	case *Problem:
		return []*Problem{err}
	case interface{ Unwrap() []error }:
		var all []*Problem
		for _, part := range err.Unwrap() {
			all = append(all, All(part)...)
		}
		return all
	default:
		return []*Problem{{Message: err.Error()}}
	}
}

// List collects problems during validation.
type List struct{ errs []error }

// Addf adds a problem with the given key.
func (l *List) Addf(key, format string, args ...any) {
	l.errs = append(l.errs, At(key, format, args...))
}

// Add adds the problems in err, if any, below the given key.
func (l *List) Add(key string, err error) { l.errs = append(l.errs, Under(key, err)) }

// Err joins the problems, and is nil if there are none.
func (l *List) Err() error { return errors.Join(l.errs...) }

// Suggest is the remedy for a name that is not among the known ones.
func Suggest[S ~string](name S, known []S) string {
	const maxCompared = 100
	if len(known) == 0 {
		return "none is defined"
	}
	typed := strings.ToLower(string(name[:min(len(name), maxCompared)]))
	names := make([]string, len(known))
	nearest, distance := "", len(typed)+maxCompared
	for i, candidate := range known {
		names[i] = string(candidate)
		// Of two names that are equally near, "rat" means "rate" rather than "at".
		d := levenshtein.ComputeDistance(typed, strings.ToLower(names[i]))
		if d < distance || d == distance && strings.HasPrefix(names[i], typed) {
			nearest, distance = names[i], d
		}
	}
	if distance <= max(2, len(typed)/3) || len(known) == 1 {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Sprintf("the nearest is %q; use one of %s", nearest, strings.Join(names, ", "))
}
