package exchanges_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/target"
)

func refused(contentType, body string) target.Transcript {
	return target.Transcript{
		Route: "reads.page", Origin: "https://shop.example:443", Cause: "status 500", Problem: "status 500",
		Sent: target.Preview{Method: "GET", Path: "/p/7"},
		Got:  target.Raw{Status: 500, Header: http.Header{"Content-Type": {contentType}}, Body: []byte(body)},
	}
}

// shown returns the failure's line and the trace.
func shown(t *testing.T, transcript target.Transcript, known ...string) (line, trace string) {
	t.Helper()
	var registry secrets.Registry
	log := exchanges.NewTrace(registry.Redact)
	log.Show(transcript)
	for _, secret := range known { // only now, as a token is once it has been captured
		registry.Add(secret)
	}
	var out strings.Builder
	if err := log.WriteTrace(&out); err != nil {
		t.Fatal(err)
	}
	return log.Failures(0)[0].String(), out.String()
}

func TestAFailureSaysWhatCameBack(t *testing.T) {
	redirected, unanswered, empty, leaked := refused("", ""), refused("", ""), refused("application/json", "{}"), refused("text/plain", "Anna's basket")
	redirected.Got.Status, redirected.Cause, redirected.Problem = 302, "status 302", "status 302"
	redirected.Got.Header.Set("Location", "/login?next=/p/7")
	unanswered.Got, unanswered.Cause, unanswered.Problem = target.Raw{}, "timeout", "timeout"
	empty.Got.Status, empty.Cause, empty.Problem = 200, "no value", ""
	leaked.Leaked = true
	for want, transcript := range map[string]target.Transcript{
		`status 500: { "error": "NoSuchProductInCatalogException" }`: refused("application/json", "{\n  \"error\": \"NoSuchProductInCatalogException\"\n}"),
		"status 500: Oops Too many connections & no queue":           refused("text/html", "<title>Oops</title><style>p{}</style><script>x()</script><p>Too <b>many</b> connections &amp; no queue"),
		"status 500: \uFFFD[2Jgone\uFFFD":                            refused("text/plain", "\x1b[2Jgone\u202e"),
		"status 500: (not text)":                                     refused("image/png", "\x89PNG\x00\x00"),
		"status 500: " + strings.Repeat("é ", 100) + "…":             refused("text/plain", strings.Repeat("é ", 5000)),
		"status 302 to /login?next=/p/7":                             redirected,
		"timeout":                                                    unanswered,
		"status 200, no value: {}":                                   empty,
		"status 500: (not shown, since it holds what belongs to another key or persona)": leaked,
	} {
		line, trace := shown(t, transcript)
		if line != "GET https://shop.example:443/p/7 got "+want {
			t.Errorf("got %q, want %q", line, want)
		}
		if strings.Contains(trace, "Anna") || len(trace) > 8<<10 || strings.ContainsFunc(trace, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("the trace is %q", trace)
		}
	}
}

func TestNoSecretIsShown(t *testing.T) {
	transcript := refused("text/html", `<meta name="csrf-token" content="metatoken"><input value='formtoken' name=authenticity_token>
		<p>Hello <b>Anna</b>
		Smith: cookievalue newcookie bearerword hunter2 querykey1 captured 0123456789abcdef0123456789 {"access_token": "unheardof"} <input name=title value=Kettle>`)
	transcript.Sent.Path = "/p/7?api_key=querykey1"
	transcript.Sent.Headers = "Cookie: lang=xq; login=cookievalue\r\nAuthorization: Bearer bearerword\r\nAccept: text/html\r\n\r\n"
	transcript.Sent.Body = []byte("user=drill&password=hunter2")
	transcript.Got.Header.Set("Set-Cookie", "login=newcookie; Path=/; Secure")
	line, trace := shown(t, transcript, "captured", "Anna Smith")
	for _, secret := range []string{"metatoken", "formtoken", "cookievalue", "xq", "newcookie", "bearerword", "hunter2", "querykey1", "captured", "0123456789", "unheardof"} {
		if strings.Contains(line+trace, secret) {
			t.Errorf("%s is in:\n%s\n%s", secret, line, trace)
		}
	}
	if !strings.Contains(line, "Hello [secret]:") {
		t.Errorf("got %s", line)
	}
	for _, kept := range []string{"> Accept: text/html", "> user=drill&password=[secret]", "< Set-Cookie: login=[secret]; Path=/; Secure", "value=Kettle"} {
		if !strings.Contains(trace, kept) {
			t.Errorf("%s is not in:\n%s", kept, trace)
		}
	}
}

func TestATokenThatALoginFailedToCaptureIsNotShown(t *testing.T) {
	for body, token := range map[string]string{"4815162342": "4815162342", `{"fresh": "bfb6a89b02", "said": "welcome"}`: "bfb6a89b02"} {
		for route, masked := range map[string]bool{"sessions.editor.login.1": true, "writes.price.before.0": true, "reads.page": false} {
			transcript := refused("text/plain", body)
			transcript.Route, transcript.Got.Status = route, 200
			if line, trace := shown(t, transcript); strings.Contains(line+trace, token) == masked {
				t.Errorf("%s: got %s\n%s", route, line, trace)
			}
		}
	}
}

func TestASecretIsNotShownInPartWhereTheTextIsCut(t *testing.T) {
	const secret = "correct horse battery staple"
	for _, cut := range []int{200, 4 << 10, 5 << 10, target.MaxTranscriptBody} {
		body := strings.Repeat(".", cut-12) + secret
		if cut == target.MaxTranscriptBody {
			body = ("<!--" + body[7:cut-12] + "-->" + secret)[:cut]
		}
		if line, trace := shown(t, refused("text/html", body), secret); strings.Contains(line+trace, "correct") {
			t.Errorf("cut at %d: got %s", cut, line)
		}
	}
}

func TestOnlyTheFirstOfEachKindIsKept(t *testing.T) {
	log := exchanges.New(func(text string) string { return text })
	for i := range 100 {
		transcript := refused("text/plain", fmt.Sprint(i))
		transcript.Cause = target.StatusCause(400 + i/2)
		if wanted := log.WantsFailure(transcript.Route, transcript.Cause); wanted != (i%2 == 0 && i < 40) {
			t.Errorf("request %d is wanted: %v", i, wanted)
		}
		log.Show(transcript)
	}
	if got := log.Failures(0); len(got) != 20 || got[1].Reply != "2" || log.WantsAll() {
		t.Errorf("got %v", got)
	}
}

func TestAPagesMenusDoNotHideItsMessage(t *testing.T) {
	for body, want := range map[string]string{
		"<div id=content><p>Wrong password</div>":        "Shop Wrong password",
		"<p role=alert>Wrong password<main>Login</main>": "Shop Wrong password Login",
		"<p>Wrong password<main> </main>":                "Shop Home Help Wrong password",
		"<p>Wrong password":                              "Shop Home Help Wrong password",
	} {
		line, _ := shown(t, refused("text/html", "<title>Shop</title><ul><li>Home<li>Help</ul>"+body))
		if !strings.HasSuffix(line, "status 500: "+want) {
			t.Errorf("%s gave %q, want %q", body, line, want)
		}
	}
}
