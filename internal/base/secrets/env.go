package secrets

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Getenv returns an environment variable that must be set, and makes no secret of it.
func Getenv(name string) (string, error) {
	// A line break at the end is left by the way many CI systems store secrets.
	value := strings.TrimRight(os.Getenv(name), "\r\n")
	if value == "" {
		return "", fmt.Errorf("the environment variable %s is not set, or is empty; set it before starting cachedrill", name)
	}
	return value, nil
}

// Env returns an environment variable, and treats it as a secret from now on, unless it is a setting.
func (k *Registry) Env(name string) (string, error) {
	value, err := Getenv(name)
	k.mu.Lock()
	isSetting := k.settings[name]
	k.mu.Unlock()
	if err == nil && !isSetting {
		k.Add(value)
	}
	return value, err
}

// AddSetting says that an environment variable holds a setting, such as a rate or an address. Output may then
// show it, apart from any credential within it. What is a secret already stays one.
func (k *Registry) AddSetting(name string) {
	value, _ := Getenv(name) // whoever needs the value reports that it is missing
	for _, credential := range WithinSetting(value) {
		k.Add(credential)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.settings == nil {
		k.settings = map[string]bool{}
	}
	k.settings[name] = true
}

// WithinSetting returns what may be a credential in a setting from the environment. It takes more
// for one than InText does, since the environment is where users are told to keep what cannot be recognised.
func WithinSetting(value string) []string {
	found := slices.Concat(InText(value).Typed(), basicLogin(value))
	_, rest, isURL := strings.Cut(value, "://")
	if !isURL && !strings.Contains(value, "@") {
		return found
	}
	if !isURL {
		rest = value
	}
	// The last @ ends the login even where a / or # in the password makes the address unreadable.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, password, hasPassword := strings.Cut(rest[:at], ":")
		if password != "" {
			found = append(found, password, rest[:at])
		}
		if isURL && (!hasPassword || password == "" || LooksRandom(user)) && len(user) >= minSessionIDLength {
			found = append(found, user)
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	for _, segment := range strings.Split(rest, "/")[1:] {
		if LooksRandom(segment) || len(segment) >= 2*minSessionIDLength && !strings.ContainsAny(segment, "-_") {
			found = append(found, segment)
		}
	}
	parameters, _ := url.ParseQuery(query) // it returns those that it can read
	for _, values := range parameters {
		found = append(found, slices.DeleteFunc(values, func(value string) bool { return !LooksRandom(value) })...)
	}
	return found
}

var (
	quantity = regexp.MustCompile(`^(\d{1,5}|\d+\.\d+|[\d.]+ *(%|/[smh]|[mµun]?s|m|h|(?i:[kmg]i?b)(/s)?))$`)
	codeName = regexp.MustCompile(`(?i)(^|_)(pin|otp|code|key|pw)(_|$)`)
)

// IsQuantity reports whether a variable is a small number, a time, a rate or a size, and not named like a credential.
// As a secret, it would mask like figures all over a report.
func IsQuantity(name, value string) bool {
	return (quantity.MatchString(value) || isSetting(value)) && !NamesCredential(name) && !codeName.MatchString(name)
}
