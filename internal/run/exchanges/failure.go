package exchanges

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/page"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// maxShown is how many characters are shown of a URL, an outcome or a reply.
	maxShown = 200
	// cutMargin is dropped from the end of a body that was cut, since half a secret would not be recognised.
	cutMargin = 1 << 10

	withheld = "(not shown, since it holds what belongs to another key or persona)"
	notText  = "(not text)"
)

func (m *masker) failedRequest(t target.Transcript) results.FailedRequest {
	m.private = t.Private
	return results.FailedRequest{
		Route: t.Route, Cause: oneLine(m.redact(t.Cause)), Method: oneLine(t.Sent.Method), URL: oneLine(m.address(t.Origin + t.Sent.Path)),
		Status: t.Got.Status, Outcome: oneLine(m.outcome(t)), Reply: oneLine(m.startOfReply(t)),
	}
}

// outcome is, for example, "status 302 to /login", "status 200, no value" or "timeout".
func (m *masker) outcome(t target.Transcript) string {
	problem := m.address(cmp.Or(t.Problem, t.Cause))
	if t.Got.Status == 0 {
		return problem
	}
	status := t.Got.StatusText()
	outcome := status
	if location := t.Got.Location(); location != "" {
		outcome += " to " + m.text(location)
	}
	switch {
	case problem == "" || problem == status:
		return outcome
	case strings.HasPrefix(problem, status):
		return problem
	default:
		return outcome + ", " + problem
	}
}

// startOfReply gives a page's words and not its markup, which begins alike on every page.
func (m *masker) startOfReply(t target.Transcript) string {
	switch {
	case t.Leaked:
		return withheld
	case !isText(t.Got.Body):
		return notText
	}
	body := m.replyBody(t, target.MaxTranscriptBody)
	if strings.Contains(cmp.Or(t.Got.Header.Get("Content-Type"), http.DetectContentType(t.Got.Body)), "html") {
		body = wordsOf(body)
	}
	// A private text may be whole only now that the tags and line breaks are gone.
	return m.known(strings.Join(strings.Fields(body), " "))
}

// replyBody is stricter with the requests that fetch tokens. If a capture has failed, nobody knows its token yet.
func (m *masker) replyBody(t target.Transcript, kept int) string {
	body := m.body(t.Got.Body, kept)
	switch fetchesTokens := strings.HasPrefix(t.Route, "sessions.") || strings.Contains(t.Route, ".before."); {
	case !fetchesTokens:
		return body
	case t.Got.Class() == target.OK && bareWord.MatchString(body):
		return secrets.Mask
	default:
		return secrets.MaskTokens(body)
	}
}

var bareWord = regexp.MustCompile(`^\s*"?[\w.~+/=-]{6,}"?\s*$`)

// body masks a body of which at most kept bytes are known.
func (m *masker) body(body []byte, kept int) string {
	text := m.text(string(body))
	if len(body) >= kept {
		text = strings.ToValidUTF8(text[:max(len(text)-cutMargin, 0)], "") + "…"
	}
	return text
}

func isText(body []byte) bool {
	return len(body) == 0 || strings.HasPrefix(http.DetectContentType(body), "text/") || !bytes.Contains(body, []byte{0})
}

// wordsOf returns a page's title and the text that a browser would show. It skips to where the page says that
// its content begins, since the menus would fill all that is shown.
func wordsOf(markup string) string {
	var words strings.Builder
	afterTitle, content := 0, 0
	tokens, hidden := html.NewTokenizer(strings.NewReader(markup)), false
	for kind := page.NextToken(tokens); kind != html.ErrorToken; kind = page.NextToken(tokens) {
		token := tokens.Token()
		switch {
		case afterTitle == 0 && kind == html.EndTagToken && token.Data == "title":
			afterTitle = words.Len()
		case content == 0 && kind == html.StartTagToken && beginsContent(token):
			content = words.Len()
		}
		switch {
		case kind == html.TextToken && !hidden:
			words.WriteString(token.Data)
		case kind != html.TextToken:
			hidden = kind == html.StartTagToken && slices.Contains([]string{"script", "style", "noscript", "textarea"}, token.Data)
			// A secret may have a tag in the middle, but only of those that stay within a line.
			if !slices.Contains([]string{"b", "i", "em", "strong", "span", "code", "wbr", "a"}, token.Data) {
				words.WriteByte(' ')
			}
		}
	}
	text := words.String()
	if content <= afterTitle || strings.TrimSpace(text[content:]) == "" {
		return text
	}
	return text[:afterTitle] + text[content:]
}

func beginsContent(tag html.Token) bool {
	return tag.Data == "main" || slices.ContainsFunc(tag.Attr, func(a html.Attribute) bool {
		return a.Key == "id" && a.Val == "content" || a.Key == "role" && (a.Val == "main" || a.Val == "alert")
	})
}

// oneLine is for text that has been masked.
func oneLine(text string) string {
	runes := []rune(harmless(text))
	if len(runes) > maxShown {
		return string(runes[:maxShown]) + "…"
	}
	return string(runes)
}
