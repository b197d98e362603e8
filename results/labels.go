package results

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Labels say what a run tested, such as its commit or its build. They change neither the run nor its verdict.
type Labels map[string]string

const (
	maxLabels     = 50
	maxLabelValue = 1000
)

var labelKey = regexp.MustCompile(`^[\pL\pN_][\pL\pN_./-]{0,99}$`)

// Validate refuses labels that would not fit on a line of a report. It quotes no value, since one may be a secret.
func (l Labels) Validate() error {
	if len(l) > maxLabels {
		return fmt.Errorf("a run can have at most %d labels; leave some out", maxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		switch value := l[key]; {
		case !labelKey.MatchString(key):
			return errors.New("a label's key is up to 100 letters, digits and the signs _ . / -; write one such as commit")
		case utf8.RuneCountInString(value) > maxLabelValue:
			return fmt.Errorf("the label %s has over %d characters; shorten it", key, maxLabelValue)
		case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
			return fmt.Errorf("the label %s is not one line of UTF-8 text; leave out its line breaks and control characters", key)
		}
	}
	return nil
}

// String lists the labels in order of key, as in "branch=main, commit=4f2a".
func (l Labels) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, key+"="+l[key])
	}
	return strings.Join(pairs, ", ")
}
