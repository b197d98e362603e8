package profile

import (
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

// Setting is the PATH=YAML that gives any profile these assertions in place of its own.
func (b *Bounds) Setting() (string, error) {
	text, err := b.document.Only([]string{assertionsKey}).Render(nil)
	if err != nil {
		return "", err
	}
	_, list, _ := strings.Cut(string(text), assertionsKey+":")
	o, err := yamldoc.NewOverride("--set", assertionsKey, list)
	if err != nil {
		return "", err
	}
	list, err = o.Render(maskTyped)
	return assertionsKey + "=" + list, err
}

// SetsBounds reports whether a PATH=YAML changes the assertions.
func SetsBounds(setting string) bool {
	key, _, _ := strings.Cut(setting, "=")
	top, _, _ := strings.Cut(strings.TrimSpace(key), ".")
	return top == assertionsKey
}
