package secrets

import (
	"encoding/hex"
	"encoding/json"
	"html"
	"strconv"
	"strings"
)

// escaping is a way in which a request, a reply or a message may spell a secret.
type escaping struct {
	// signs are the bytes that can begin an escape.
	signs string
	// decode reads the escape at the start of text. Its length is 0 if there is none.
	decode func(text string) (plain string, length int)
}

var escapings = []escaping{
	{"%", decodePercent},
	{"%+", decodeForm},
	{`\`, decodeBackslash},
	{"&", decodeEntity},
	{"'", decodeShellQuote},
}

func decodePercent(text string) (string, int) {
	plain, err := hex.DecodeString(text[1:min(len(text), len("%2F"))])
	if err != nil || len(plain) == 0 {
		return "", 0
	}
	return string(plain), len("%2F")
}

func decodeForm(text string) (string, int) {
	if text[0] == '+' {
		return " ", 1
	}
	return decodePercent(text)
}

// decodeBackslash reads JSON's escapes and those of Go's %q.
func decodeBackslash(text string) (string, int) {
	if strings.HasPrefix(text, `\/`) || strings.HasPrefix(text, `\'`) {
		return text[1:2], 2
	}
	char, multibyte, rest, err := strconv.UnquoteChar(text, '"')
	switch {
	case err == nil && multibyte:
		return string(char), len(text) - len(rest)
	case err == nil:
		return string([]byte{byte(char)}), len(text) - len(rest)
	}
	const surrogatePair = len(`\ud83d\udd11`)
	var plain string
	if len(text) >= surrogatePair && text[1] == 'u' && json.Unmarshal([]byte(`"`+text[:surrogatePair]+`"`), &plain) == nil {
		return plain, surrogatePair
	}
	return "", 0
}

func decodeEntity(text string) (string, int) {
	entity := text[:strings.IndexByte(text[:min(len(text), len("&#x10FFFF;"))], ';')+1]
	plain := html.UnescapeString(entity)
	if plain == entity {
		return "", 0
	}
	return plain, len(entity)
}

func decodeShellQuote(text string) (string, int) {
	const quote = `'\''`
	if !strings.HasPrefix(text, quote) {
		return "", 0
	}
	return "'", len(quote)
}

// undo returns text without this kind of escape, and where each of its bytes, and its end, was in text.
// origins is nil if text has no such escape.
func (e escaping) undo(text string) (plain string, origins []int32) {
	var out []byte
	copied := 0
	keep := func(to int) {
		out = append(out, text[copied:to]...)
		for ; copied < to; copied++ {
			origins = append(origins, int32(copied))
		}
	}
	for at := 0; ; {
		skip := strings.IndexAny(text[at:], e.signs)
		if skip < 0 {
			break
		}
		at += skip
		decoded, length := e.decode(text[at:])
		if length > 0 {
			keep(at)
			out, copied = append(out, decoded...), at+length
			for range len(decoded) {
				origins = append(origins, int32(at))
			}
		}
		at += max(length, 1)
	}
	if copied == 0 {
		return text, nil
	}
	keep(len(text))
	return string(out), append(origins, int32(len(text)))
}

// maxEscapings covers a value in a GraphQL string, in a JSON body, quoted in a message.
const maxEscapings = 3

// findEscaped applies find to text, and to all that text can stand for under so many layers of escaping.
// seen has the texts that were searched, since different escapings often come to the same.
func findEscaped(text string, layers int, seen map[string]int, find func(text string) []span) []span {
	spans := find(text)
	if layers == 0 {
		return spans
	}
	for _, e := range escapings {
		plain, origins := e.undo(text)
		if origins == nil || seen[plain] >= layers {
			continue
		}
		seen[plain] = layers
		for _, s := range findEscaped(plain, layers-1, seen, find) {
			spans = append(spans, span{int(origins[s.from]), int(origins[s.to])})
		}
	}
	return spans
}
