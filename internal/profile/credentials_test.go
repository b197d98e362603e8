package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// loadBeside loads a profile from a folder that has the given files.
func loadBeside(t *testing.T, text string, files map[string]string, set ...string) (*Profile, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Parse(filepath.Join(dir, "p.yaml"), []byte(text), Options{Set: set})
}

func TestColumnsAreSecretByNameOrPlace(t *testing.T) {
	p, err := loadBeside(t, `
duration: 1s
target:
  url: http://localhost
  headers: {Authorization: "Bearer ${Login}", X-Region: "${region}"}
  reads:
    item: {path: "/${id}?api_key=${in_query}&key=${author}", body: '{"password": ${in_body}, "price": ${price}}'}
personas:
  anna: {headers: {Cookie: "visit=${in_cookie}"}}
keys: {file: keys.csv, column: session_id}
workloads: [{name: reads, type: zipf, rate: 1/s, personas: [anna]}]
`, map[string]string{"keys.csv": "session_id,login,region,in_query,author,in_body,price,in_cookie,reset_token,key\n" +
		"first-key,bGl2ZQ+/9=,eu-west-1,query-cell,Ursula Le Guin,body-cell,12345678,cookie-cell,unused-cell,product-1\n"})
	if err != nil {
		t.Fatal(err)
	}
	if got := p.SecretColumns(); !slices.Equal(got, []string{"login", "in_query", "in_body", "in_cookie", "reset_token"}) {
		t.Errorf("the secret columns are %q", got)
	}
	const ordinary = "first-key eu-west-1 Ursula Le Guin 12345678 product-1"
	got := p.Secrets().Redact("bGl2ZQ%2B%2F9%3D query-cell body-cell cookie-cell unused-cell " + ordinary)
	if got != strings.Repeat("[secret] ", 5)+ordinary {
		t.Errorf("an echo came out as %q", got)
	}
}

func TestEchoesOfLoginsAndLoggedTokensAreMasked(t *testing.T) {
	t.Setenv("PASSWORD", "open-sesame")
	const text = `
duration: 1s
target: {url: "http://anna:${env:PASSWORD}@localhost", reads: {item: {path: "/p/${id}"}}}
keys: {count: 3}
signals: {carts: {scrape: "http://localhost/metrics", gauge: 'carts{session="checkout"}'}}
workloads: [{name: again, type: replay, log: a.log}]
`
	files := map[string]string{"a.log": `10.0.0.1 - - [01/Mar/2026:14:05:00 +0000] "GET /reset/9f86d081884c HTTP/1.1" 200 1 "-" "-"` + "\n"}
	p, err := loadBeside(t, text, files)
	if err != nil {
		t.Fatal(err)
	}
	got := p.Secrets().Redact("Basic YW5uYTpvcGVuLXNlc2FtZQ== /reset/9f86d081884c anna checkout")
	if got != "Basic [secret] /reset/[secret] anna checkout" {
		t.Errorf("an echo came out as %q", got)
	}
}

func TestTheShopsUndoCommandIsMaskedAndCanBeGivenAgain(t *testing.T) {
	p, err := loadBeside(t, `
duration: 1s
shop: {}
workloads: [{name: reads, type: zipf, rate: 1/s}]
chaos:
  - {name: typed, type: exec, run: ["true"], undo: [valkey-cli, -a, "it's \"open\"", ping]}
  - {name: plain, type: exec, run: ["true"], undo: [docker, start, cache-1]}
`, nil)
	if err != nil {
		t.Fatal(err)
	}
	masked, whole, err := p.ConnectionsYAML()
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range p.Chaos {
		for text, usable := range map[string]bool{whole: true, masked: step.Name == "plain"} {
			reach, err := ParseConnections(".", text, p.Catalog(), Options{})
			if err != nil {
				t.Fatal(err)
			}
			line, err := reach.UnmaskUndo(step.Name, p.MaskCommand(step.Undo))
			if (err == nil) != usable || slices.Equal(line, step.Undo) != usable {
				t.Errorf("from %s the step %s gets %s: %v", text, step.Name, line, err)
			}
		}
	}
}

func TestCredentialsInSessionsFormsAndListsAreNotSaved(t *testing.T) {
	const text = `
vars: {password: hush1}
duration: 1s
target:
  url: http://localhost
  sessions:
    editor:
      login:
        - {url: "http://gate:hush2@localhost", path: "/login?client_secret=hush3", capture: {password: {css: "[name=token]"}}}
        - {path: /login, form: {name: anna, wpPassword: "${var:password}", "user[pw]": hush4, a.pass: hush5, csrf: "${password}"}}
        - {path: /token, body: '{"password": "hush6"}', headers: {X-Api-Key: hush7}}
      headers: {Authorization: Bearer hush8}
  reads:
    form: {path: "/p/${id}", purge: {method: PURGE, path: "/p/${id}", headers: {X-Purge-Token: hush9}}}
keys: {count: 3}
cache: {url: ["redis://:hushA@localhost:1", "redis://:hushB@localhost:2"]}
database: {primary: "mysql://drill:hushC@localhost/app", replica: ["mysql://drill:hushD@localhost:1/app", "mariadb://drill:hushE@localhost:2/app"]}
workloads: [{name: reads, type: zipf, rate: 1/s}]
`
	p, err := loadBeside(t, text, nil)
	if err != nil {
		t.Fatal(err)
	}
	saved, _ := p.Resolved()
	journal, _, _ := p.ConnectionsYAML()
	settings := MaskSetting("vars.password=hush") + MaskSetting("target.sessions.editor.login.1.form.a.pass=hush") + MaskSetting("database.primary=a:hush@tcp(db)/app")
	for _, output := range []string{string(saved), journal, p.Secrets().Redact(text), settings} {
		if strings.Contains(output, "hush") {
			t.Errorf("a credential is left in\n%s", output)
		}
	}
	if !strings.Contains(journal, `name: anna`) || !strings.Contains(journal, `"[name=token]"`) || !strings.Contains(journal, `csrf: "${password}"`) {
		t.Errorf("too much is masked in\n%s", journal)
	}
	if _, err := loadBeside(t, string(saved), nil); err == nil || !strings.Contains(err.Error(), "--set") {
		t.Errorf("the mask would be tried as a password: %v", err)
	}
}

func TestAHostIsBlamedOnTheKeyThatNamesIt(t *testing.T) {
	p, err := loadBeside(t, valid, nil, "target.writes.price.url=http://admin.shop.example", `cache.url=["redis://a.example", "redis://shop.example"]`)
	if err != nil {
		t.Fatal(err)
	}
	hosts, _ := p.Hosts()
	var keys []string
	for _, host := range hosts {
		keys = append(keys, p.KeyOf(host))
	}
	slices.Sort(keys)
	if want := []string{"cache.url.0", "cache.url.1", "target.url", "target.writes.price.url"}; !slices.Equal(keys, want) {
		t.Errorf("the hosts %v are at %v", hosts, keys)
	}
}
