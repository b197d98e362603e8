// Package secrets says what a credential is, and keeps credentials out of all output.
//
// InText, InHeader, InField and InCommand find one by its name, its place or its shape.
// A Registry remembers those, and values from the environment, and masks them wherever they are echoed.
package secrets

import (
	"encoding/base64"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask stands where a secret was.
const Mask = "[secret]"

// Registry remembers the secrets that it has seen. The zero value is ready and
// safe for concurrent use.
type Registry struct {
	mu    sync.Mutex
	known map[string]bool
	// knownIndex is nil while it lacks some of known. An index is never changed once it is here.
	knownIndex   *index
	columns      map[string]*index
	tokensInKeys atomic.Bool
	// settings names the environment variables that are no secrets as a whole.
	settings map[string]bool
}

// Add makes value a secret, along with any credential within it.
func (k *Registry) Add(value string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.known == nil {
		k.known = map[string]bool{}
	}
	for _, secret := range slices.Concat([]string{value}, partsOf(value)) {
		forms := []string{secret}
		// A typed credential is written as its place demands, and comes back without that escaping.
		for _, e := range escapings {
			plain, _ := e.undo(secret)
			forms = append(forms, plain)
		}
		for _, form := range forms {
			if len(form) >= shortest && !k.known[form] {
				k.known[form], k.knownIndex = true, nil
			}
		}
	}
}

// AddLogin makes a secret of the Authorization header that the user and password in an address become.
func (k *Registry) AddLogin(address string) {
	for _, login := range basicLogin(address) {
		k.Add(login)
	}
}

var cookieList = regexp.MustCompile(`^[\w.-]+=[^\s;]*(; *[\w.-]+=[^\s;]*)*;?$`)

// partsOf returns what a reply may echo of a secret without the rest, such as a session id without the cookie's name.
func partsOf(value string) []string {
	parts := slices.Concat(InText(value).Typed(), basicLogin(value))
	if cookieList.MatchString(value) {
		parts = append(parts, InHeader("Cookie", value).Typed()...)
	}
	bare := value[len(loginScheme.FindString(value)):]
	login, err := base64.StdEncoding.DecodeString(bare)
	_, password, isLogin := strings.Cut(string(login), ":")
	if err == nil && isLogin {
		parts = append(parts, password)
	}
	return append(parts, bare)
}

func basicLogin(address string) []string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.User == nil || !strings.HasPrefix(u.Scheme, "http") {
		return nil
	}
	password, _ := u.User.Password()
	return []string{base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))}
}

// AddColumn makes secrets of the cells of a key file's column, which may have millions. It replaces an
// earlier column of that name. A short word or number is left out: among so many, it would match ordinary text.
func (k *Registry) AddColumn(name string, rows int, appendCell func(dst []byte, row int) []byte) {
	cells := newIndex(rows)
	var cell []byte
	for row := range rows {
		cell = appendCell(cell[:0], row)
		if len(cell) >= minSessionIDLength || len(cell) >= shortest && mixesLettersAndDigits(string(cell)) {
			cells.add(cell)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.columns == nil {
		k.columns = map[string]*index{}
	}
	k.columns[name] = cells
}

// AddTokensInKeys makes a secret of each token in a logged path or key. Those are told by their shape: a log is too large to remember.
func (k *Registry) AddTokensInKeys() { k.tokensInKeys.Store(true) }

func (k *Registry) indexes() []*index {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := slices.Collect(maps.Values(k.columns))
	if len(k.known) == 0 {
		return all
	}
	if k.knownIndex == nil {
		k.knownIndex = newIndex(len(k.known))
		for secret := range k.known {
			k.knownIndex.add([]byte(secret))
		}
	}
	return append(all, k.knownIndex)
}

// Redact replaces every known secret in text, however it is escaped there.
func (k *Registry) Redact(text string) string {
	indexes := k.indexes()
	if len(indexes) == 0 && !k.tokensInKeys.Load() {
		return text
	}
	spans := findEscaped(text, maxEscapings, map[string]int{}, func(text string) (spans []span) {
		for _, x := range indexes {
			spans = x.appendMatches(spans, text)
		}
		return spans
	})
	if k.tokensInKeys.Load() {
		spans = append(spans, tokensInKeys(text)...)
	}
	// Text may be redacted twice, and a password may be the word "secret": leave an earlier mask alone.
	spans = slices.DeleteFunc(spans, func(s span) bool {
		return s.from > 0 && strings.HasPrefix(text[s.from-1:], Mask) && s.to < s.from+len(Mask)
	})
	return replaceSpans(text, spans, func(string) string { return Mask })
}

// Writer redacts each write to w. A secret must not be split over two writes.
func (k *Registry) Writer(w io.Writer) io.Writer { return redacting{k, w} }

type redacting struct {
	keeper *Registry
	out    io.Writer
}

func (r redacting) Write(text []byte) (int, error) {
	if _, err := io.WriteString(r.out, r.keeper.Redact(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}

var (
	// A report may have cut a JWT short, so its start is enough.
	jwtStart      = regexp.MustCompile(`eyJ[\w.-]{8,}`)
	labelledToken = regexp.MustCompile(`(?i)(?:sess(?:ion)?s?(?:_?id)?|\bsid|tokens?|cookies?|secrets?|passw(?:or)?d|api[_-]?keys?|reset|bearer)[:=/_.-]([^\s/?"'\\,;]{8,})`)
)

// KeyHoldsToken reports whether a logged path or cache key has a credential in it, as /reset/TOKEN and session:TOKEN do.
func KeyHoldsToken(key string) bool {
	return jwtStart.MatchString(key) || labelledToken.MatchString(key)
}

// tokensInKeys is KeyHoldsToken for any text that may mention such a key. It leaves what
// is as likely a name, such as /sessions/overview or the folder session-replay-20260301.
func tokensInKeys(text string) (spans []span) {
	for _, at := range jwtStart.FindAllStringIndex(text, -1) {
		spans = append(spans, span{at[0], at[1]})
	}
	for _, at := range labelledToken.FindAllStringSubmatchIndex(text, -1) {
		from, to := at[2], at[3]
		if strings.ContainsAny(text[from-1:from], ":=/") && !plainWords.MatchString(text[from:to]) {
			spans = append(spans, span{from, to})
		}
	}
	return spans
}

var (
	tokenWord    = regexp.MustCompile(`[\w.~+/=-]+`)
	alphanumeric = regexp.MustCompile(`[A-Za-z0-9]{8,}`)
)

// MaskTokens masks each word that may be a token. It is for the complaints of a
// program that handles tokens, and that may print one which nobody has seen yet.
func MaskTokens(text string) string {
	return tokenWord.ReplaceAllStringFunc(InText(text).Masked(), func(word string) string {
		if slices.ContainsFunc(alphanumeric.FindAllString(word, -1), mixesLettersAndDigits) {
			return Mask
		}
		return word
	})
}
