// Package secrets hands out secret values and keeps them out of all output.
package secrets

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Mask stands where a secret was.
const Mask = "[secret]"

// shortest is the length below which replacing a value would garble unrelated
// text. Nothing prints a secret on purpose; Redact catches echoes in errors and replies.
const shortest = 4

var passwordInAddress = regexp.MustCompile(`://[^/:@\s]*:([^\s/]+)@|(?i:password)\s*=\s*('[^']*'|[^\s&]+)`)

var (
	credentialName = regexp.MustCompile(`(?i)auth($|[^o]|oriz)|cookie|token|secret|passw|credential|signature|session|jwt|(api|access|subscription|private)[-_]?key|^(x-.*-)?(key|sig)$`)
	cookieList     = regexp.MustCompile(`^[\w.-]+=[^\s;]*(; *[\w.-]+=[^\s;]*)*;?$`)
	// A short value, as in auth=none, is more likely a setting.
	longParameter = regexp.MustCompile(`[?&]([^=&?\s]+)=([^&#\s]{8,})`)
)

// Keeper remembers the secrets that it has seen. The zero value is ready and
// safe for concurrent use.
type Keeper struct {
	mu       sync.Mutex
	known    []string
	replacer *strings.Replacer
}

// Env returns an environment variable, and treats it as a secret from now on.
func (k *Keeper) Env(name string) (string, error) {
	// A line break at the end is left by the way many CI systems store secrets.
	value := strings.TrimRight(os.Getenv(name), "\r\n")
	if value == "" {
		return "", fmt.Errorf("the environment variable %s is not set, or is empty; set it before starting cachedrill", name)
	}
	k.Add(value)
	return value, nil
}

// Add makes value a secret, along with its escaped forms and any password or cookie in it.
func (k *Keeper) Add(value string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range slices.Concat(Passwords(value), cookieValues(value), []string{value}) {
		quoted, _ := json.Marshal(secret) // a string always encodes
		unescaped, _ := url.PathUnescape(secret)
		for _, form := range []string{secret, unescaped, url.QueryEscape(secret), url.PathEscape(secret), string(quoted[1 : len(quoted)-1])} {
			if len(form) >= shortest && !slices.Contains(k.known, form) {
				k.known, k.replacer = append(k.known, form), nil
			}
		}
	}
}

// cookieValues returns the longer values in a Cookie header, since a reply echoes a session id without its name.
func cookieValues(header string) []string {
	const shortestID = 8
	if !cookieList.MatchString(header) {
		return nil
	}
	var found []string
	for cookie := range strings.SplitSeq(header, ";") {
		_, value, _ := strings.Cut(cookie, "=")
		if value = strings.Trim(value, `"`); len(value) >= shortestID {
			found = append(found, value)
		}
	}
	return found
}

// Passwords returns the passwords in a URL or a PostgreSQL connection string.
func Passwords(address string) []string {
	var found []string
	for _, match := range passwordInAddress.FindAllStringSubmatch(address, -1) {
		found = append(found, strings.Trim(cmp.Or(match[1], match[2]), "'"))
	}
	return found
}

// NamesCredential reports whether a header or a query parameter is named like a credential.
func NamesCredential(name string) bool { return credentialName.MatchString(name) }

// QueryCredentials returns the values of the parameters in a URL or path that are named like credentials.
func QueryCredentials(address string) []string {
	var found []string
	for _, match := range longParameter.FindAllStringSubmatch(address, -1) {
		if NamesCredential(match[1]) {
			found = append(found, match[2])
		}
	}
	return found
}

// Redact replaces every known secret in text.
func (k *Keeper) Redact(text string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.known) == 0 {
		return text
	}
	if k.replacer == nil {
		// Longest first, or a secret that begins with another would be left half visible.
		slices.SortStableFunc(k.known, func(a, b string) int { return len(b) - len(a) })
		var pairs []string
		for _, secret := range k.known {
			pairs = append(pairs, secret, Mask)
		}
		k.replacer = strings.NewReplacer(pairs...)
	}
	return k.replacer.Replace(text)
}

// Writer redacts each write to w. A secret must not be split over two writes.
func (k *Keeper) Writer(w io.Writer) io.Writer { return redacting{k, w} }

type redacting struct {
	keeper *Keeper
	out    io.Writer
}

func (r redacting) Write(text []byte) (int, error) {
	if _, err := io.WriteString(r.out, r.keeper.Redact(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}
