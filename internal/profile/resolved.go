package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

// Resolved returns the profile as YAML with its overrides written in. References
// to the environment stay as they are, and credentials that were typed in are masked.
func (p *Profile) Resolved() ([]byte, error) {
	text, err := p.document.Render(p.masker(p.privateTexts()))
	if p.Scale() != 1 {
		text = fmt.Appendf(nil, "# Run with --scale %v.\n%s", p.Scale(), text)
	}
	return text, err
}

// maskTyped masks each credential that is recognised where it stands.
func maskTyped(path, values []string) []string {
	masked := make([]string, len(values))
	for i, found := range credentialsIn(path, values) {
		masked[i] = found.Masked()
	}
	return masked
}

// masker is maskTyped, and also masks the private texts, and a credential that is repeated where nothing marks it as one.
func (p *Profile) masker(private []string) yamldoc.Edit {
	// A password such as "postgres" is an ordinary word anywhere else.
	texts := slices.DeleteFunc(slices.Clone(p.typed), func(credential string) bool { return !secrets.LooksRandom(credential) })
	texts = slices.DeleteFunc(append(texts, private...), func(text string) bool { return text == "" || strings.Contains(text, "${env:") })
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, text := range texts {
		pairs = append(pairs, text, secrets.Mask)
	}
	repeats := strings.NewReplacer(pairs...)
	return func(path, values []string) []string {
		masked := maskTyped(path, values)
		// The saved assertions must still find what they name.
		_, key, _ := placeOf(path)
		if slices.Contains([]string{"name", "metric", "workload", "read", "during", "except", "after"}, key) {
			return masked
		}
		for i := range masked {
			masked[i] = repeats.Replace(masked[i])
		}
		return masked
	}
}

// MaskSetting returns an override in the form PATH=YAML without the credentials that are typed in it.
func MaskSetting(setting string) string {
	key, value, _ := strings.Cut(setting, "=")
	override, err := yamldoc.NewOverride("--set", key, value)
	if err != nil {
		return setting
	}
	masked, err := override.Render(maskTyped)
	if err != nil || strings.Count(masked, secrets.Mask) == strings.Count(value, secrets.Mask) {
		return setting
	}
	return key + "=" + masked
}
