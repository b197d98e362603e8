package secrets

import (
	"slices"
	"strings"
	"testing"
)

func TestNamesOfCredentials(t *testing.T) {
	for name := range strings.FieldsSeq(`Authorization Authentication X-Auth X-Api-Key apikey X-Access-Key Ocp-Apim-Subscription-Key X-Functions-Key
		X-Session-Id X-JWT-Assertion csrfmiddlewaretoken PHPSESSID sessionid lgpassword user[password] clientSecret APIKey X-Amz-Signature password_hash`) {
		if !NamesCredential(name) {
			t.Errorf("%s is not taken for a credential", name)
		}
	}
	for name := range strings.FieldsSeq(`key id author authority authentic Content-Type price keyword secretary possession tokenizer max_tokens
		token_type X-Session-Timeout X-Cache-Key X-Idempotency-Key Surrogate-Key passenger compass password_file X-Auth-User`) {
		if NamesCredential(name) {
			t.Errorf("%s is taken for a credential", name)
		}
	}
}

// In these cases «» marks what must be masked. All else must stay.
var (
	unmarked = strings.NewReplacer("«", "", "»", "")
	marked   = func(credential string) string { return "«" + credential + "»" }
)

func TestCredentialsInText(t *testing.T) {
	for _, want := range []string{
		"redis://drill:«p@ss»@cache:6379/0", "https://«ghp0123456789»@git.example", "postgres://${env:USER}:«pw»@db/shop?sslpassword=«x1»&sslmode=require",
		"host=db password = '«a \\' b»' user=app", "https://app:${env:PASSWORD}@shop.example", "postgres://reporting@db/shop",
		"/p/${id}?api_key=«0123456789»&auth=none&lang=portuguese&key=«AIzaSyDexample»", "/p?key=k7&author=ursula-le-guin", "/p?key=product-${id}",
		"/reset/«eyJhbGciOiJIUzI1NiJ9.e30.c2ln»/confirm",
		`{"price": ${value}, "password": "«a\"b c»", "user": {"pwd": «4711», "apiKey":"«0123456789»"}, "key": "product-123456"}`,
		`{"token": "${token}", "session": "new", "secret": false, "author": "Ursula Le Guin", "session_id": "customer-${id}"}`,
		`{"token": "«Fixed1Part».${id}", "next": "/a?token=«0123456789»", "price": 12345678}`,
		`{"query": "mutation { login(user: \"anna\", password: \"«open sesame»\") }"}`,
		"cents=${value}&user%5Bpassword%5D=«a%26b»&csrfmiddlewaretoken=«0123456789»&note=hello+there",
		`<p author="Ursula Le Guin" token="«0123456789»"><w:Password Type="text">«a&amp;b»</w:Password><secret><![CDATA[«<>»]]></secret><price>${value}</price></p>`,
		"Content-Disposition: form-data; name=\"password\"\r\n\r\n«open sesame»\r\n--x",
		"The Bearer certificate is a secret: keep it",
	} {
		if got := InText(unmarked.Replace(want)).Replace(marked); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestCredentialsInHeaders(t *testing.T) {
	for _, want := range []string{
		"Authorization: Bearer «abc»", "Authorization: «abcdef»", "Authorization: Bearer ${token}", "Authorization: Token token=${env:TOKEN}",
		"Authorization: ApiKey «Fixed1Part»:${id}", "X-Api-Key: «k»", "X-Forwarded-Login: Bearer «0123abcdef»", "X-Auth: «0123456789»",
		"Cookie: sid=«0123456789»; shard=${id}; currency=EUR", "Cookie: «session=anna»", `Cookie: visit="«c2Vzc2lvbg==»"; «s=ab12»`, "Cookie: lang=de; sid=${env:SID}",
		"Referer: https://shop.example/?token=«0123456789»",
		"Content-Type: application/json; charset=utf-8", "X-Auth: none", "X-Session: 12", "X-Plan: basic monthly", "X-Cache-Key: product-123456",
	} {
		name, value, _ := strings.Cut(unmarked.Replace(want), ": ")
		if got := name + ": " + InHeader(name, value).Replace(marked); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestCredentialsInCommands(t *testing.T) {
	for _, want := range [][]string{
		{"valkey-cli", "-h", "cache", "-a", "«open sesame»", "--no-auth-warning", "client", "unpause"},
		{"./mend", "--fast", "--password", "«x»", "--token=«0123456789»", "--token-file", "/run/token-0123456789"},
		{"env", "PGPASSWORD=«pw»", "psql", "-p", "5432", "postgres://app:«pw»@db"},
		{"mysql", "-uroot", "-p«pw»", "-e", "START REPLICA"},
		{"curl", "-u", "app:«pw»", "-H", "X-Api-Key: «abc»", "-H", "Accept: text/plain", "-b", "sid=«0123456789»", "-d", `{"secret": "«s»"}`},
		{"sh", "-c", `curl -H 'Authorization: Bearer «abc»' "http://x/?token=«0123456789»" && redis-cli -a '«a b»' ping && ./mend --password «pw» --secret «s»`},
		{"sh", "-c", `redis-cli -a $PASSWORD ping; ./mend --token "$(cat token)" --password ${env:PASSWORD}`},
		{"kubectl", "delete", "secret", "cache-credentials"}, {"docker", "ps", "-a", "--no-trunc"}, {"docker", "login", "--password-stdin", "registry.example"},
	} {
		var words, got []string
		for _, word := range want {
			words = append(words, unmarked.Replace(word))
		}
		for _, found := range InCommand(words) {
			got = append(got, found.Replace(marked))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}
