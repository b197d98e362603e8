package profiles

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/secrets"
)

var credentialKey = regexp.MustCompile(`(?i)authorization|cookie|token|secret|password|api[-_]?key`)

// Resolved returns the profile as YAML with its overrides written in. References
// to the environment stay as they are, and credentials that were typed in are masked.
func (p *Profile) Resolved() ([]byte, error) {
	text, err := p.document.Render(p.masker())
	if p.Scale() != 1 {
		text = fmt.Appendf(nil, "# Run with --scale %v.\n%s", p.Scale(), text)
	}
	return text, err
}

func maskTypedSecrets(key, value string) string {
	for _, secret := range typedSecrets(key, value) {
		value = strings.ReplaceAll(value, secret, secrets.Mask)
	}
	return value
}

// keepTypedSecrets treats credentials in the profile's own text as secrets too.
func (p *Profile) keepTypedSecrets() error {
	_, err := p.document.Render(func(key, value string) string {
		for _, secret := range typedSecrets(key, value) {
			p.Secrets().Add(secret)
		}
		return value
	})
	return err
}

func typedSecrets(key, value string) []string {
	candidates := append(secrets.Passwords(value), secrets.QueryCredentials(value)...)
	if words := strings.Fields(value); credentialKey.MatchString(key) && len(words) > 0 && !strings.Contains(value, "${") {
		if strings.EqualFold(key, "authorization") {
			value = words[len(words)-1] // without the scheme, since an echo may have only the token
		}
		candidates = append(candidates, value)
	}
	var typed []string
	for _, candidate := range candidates {
		if candidate != "" && !strings.Contains(candidate, "${") {
			typed = append(typed, candidate)
		}
	}
	return typed
}
