package starter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const maxRedirects = 3

// Survey drafts a profile from what a service answers to a few GETs. They all go to the host in Address.
type Survey struct {
	// Address, Headers and KeyFile are as for FromRequest.
	Address string
	Headers []string
	KeyFile string
	// CA is a file of certificates to trust, or empty.
	CA      string
	Secrets *secrets.Registry
	// Permit refuses a profile whose host is not allowed.
	Permit func(*profile.Profile) error
}

// answer is a reply, and the address that gave it.
type answer struct {
	target.Raw
	reply target.Reply
	from  *url.URL
}

func (a answer) isItem() bool { return a.reply.Fate == results.Answered && !reportsFailure(a.Body) }

// Draft follows a redirect to the item's own address, and drafts a session if the item is behind a login form.
func (s Survey) Draft() (*Draft, error) {
	var typedID string
	for redirects := 0; ; redirects++ {
		d, err := s.start()
		if err != nil {
			return nil, err
		}
		typedID = cmp.Or(typedID, d.ID)
		if !d.isID(typedID) {
			d.ask("Is path right? The address that you gave was redirected to one with another id.")
		}
		a, err := s.get(d, d.Path, d.ID)
		if err != nil {
			return nil, err
		}
		next, _ := a.from.Parse(a.Location()) // one that cannot be read is not followed
		redirected := a.Class() == target.Redirected && a.Location() != "" && next != nil
		switch {
		case redirected && leadsToLogin(a.from, next):
			return d, s.draftLogin(d, next)
		case isPage(a.Raw) && d.asksForLogin(parsePage(a.Raw)):
			return d, s.draftLoginFrom(d, a)
		case a.isItem():
			d.Learn(a.Header, a.Body, s.Secrets.Redact)
			return d, s.tryKeys(d, a)
		case !redirected || redirects == maxRedirects:
			return nil, noItem(a)
		}
		origin := addressParts.FindStringSubmatch(strings.TrimSpace(s.Address))[1]
		if next.Scheme == "https" && a.from.Scheme == "http" && next.Host == a.from.Host && strings.HasPrefix(origin, "http:") {
			origin, next.Scheme = "https"+strings.TrimPrefix(origin, "http"), "http"
		}
		path := routePath(d, next)
		if path == "" {
			return nil, noItem(a)
		}
		s.Address = origin + path
	}
}

func (s Survey) start() (*Draft, error) {
	d, err := FromRequest(s.Address, s.Headers, s.KeyFile)
	if err != nil {
		return nil, err
	}
	d.CA = s.CA
	// The request goes through the very references that the profile will have.
	for variable, secret := range d.Secrets {
		s.Secrets.Add(secret)
		if err := os.Setenv(variable, secret); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// base is the draft's url with its variables filled in, or nil.
func base(d *Draft) *url.URL {
	address, _ := template.Expand(d.URL, secrets.Getenv) // the loader reports a missing variable
	parsed, _ := url.Parse(strings.TrimSuffix(strings.TrimSpace(address), "/"))
	return parsed
}

// routePath gives an address from a reply as a route's path, or "" if it is not below the draft's url.
func routePath(d *Draft, address *url.URL) string {
	own := base(d)
	path, below := strings.CutPrefix(address.RequestURI(), own.EscapedPath())
	if address.Scheme != own.Scheme || !strings.EqualFold(address.Host, own.Host) || !below || !strings.HasPrefix(path, "/") {
		return ""
	}
	// A server must not be able to ask for an environment variable.
	return strings.ReplaceAll(path, "${", "$%7B")
}

// tryKeys reads a few of the guessed keys, and lists the known one instead unless they are all like it.
func (s Survey) tryKeys(d *Draft, known answer) error {
	if d.KeyFile != "" {
		return nil
	}
	catalog, err := workloads.Keys{Count: d.Count, Format: d.Format}.Open()
	if err != nil {
		return err
	}
	var others []target.Raw
	for _, rank := range slices.Compact([]int64{1, min(2, d.Count), min(3, d.Count), max(d.Count-1, min(3, d.Count))}) {
		if catalog.ID(rank) == d.ID {
			continue
		}
		a, err := s.get(d, d.Path, catalog.ID(rank))
		if err != nil {
			return err
		}
		lacks := func(place *target.Field) bool { return place != nil && textAt(*place, a.Raw) == "" }
		if !a.isItem() || lacks(d.Value) || lacks(d.Version) {
			d.KeyFile = s.KeyFile
			return nil
		}
		if bytes.Equal(a.Body, known.Body) {
			d.ask("Is ${id} at the right place in path? Another id got the very same reply.")
		} else {
			others = append(others, a.Raw)
		}
	}
	d.passOverSharedTexts(known.Raw, others)
	return nil
}

// draftLoginFrom is for a page that stands in for the item, and has the form or a link to it.
func (s Survey) draftLoginFrom(d *Draft, a answer) error {
	doc := parsePage(a.Raw)
	address := a.from
	if doc.at(passwordInput, "name") == "" {
		address, _ = a.from.Parse(loginLink(doc))
	}
	if address == nil {
		return errNoForm
	}
	err := s.draftLogin(d, address)
	title := doc.at("title", "")
	if err == nil && a.Class() == target.OK && plainText.MatchString(title) && s.Secrets.Redact(title) == title {
		d.Login.Lapsed = title
	}
	return err
}

var errNoForm = errors.New("--url leads to a login, and not to a form with a user and a password on the same server; " +
	"log in with a browser, and give its cookies, as in --header 'Cookie: ${env:COOKIE}'")

func (s Survey) draftLogin(d *Draft, address *url.URL) error {
	pathOf := func(address *url.URL) string { return routePath(d, address) }
	for range maxRedirects {
		if address == nil || pathOf(address) == "" {
			break
		}
		a, err := s.get(d, pathOf(address), d.ID)
		if err != nil {
			return err
		}
		if a.Class() == target.Redirected {
			address, _ = address.Parse(a.Location())
			continue
		}
		d.Login = readLogin(a.Raw, address, pathOf)
		break
	}
	if d.Login == nil || s.Secrets.Redact(fmt.Sprint(d.Login)) != fmt.Sprint(d.Login) {
		return errNoForm
	}
	// Nothing behind the login was seen, so no other key is known to exist.
	d.IsPage, d.KeyFile = true, s.KeyFile
	d.ask("Which part of the reply does a write change? The item is behind a login, so it was not read. Put it under value.")
	return nil
}

// placeInProbe is the file and line of a profile that the user never sees.
var placeInProbe = regexp.MustCompile(`(?m)^probe:\d+: (target\.?(reads\.item\.?|url)?(: )?)?`)

// get sends one request with the loader, guard and client of a run.
func (s Survey) get(d *Draft, path, id string) (a answer, err error) {
	route := *d
	route.Path = path
	text, err := route.Probe()
	if err != nil {
		return a, err
	}
	p, err := profile.Parse("probe", text, profile.Options{Secrets: s.Secrets})
	if err == nil {
		err = s.Permit(p)
	}
	if err != nil {
		return a, errors.New(placeInProbe.ReplaceAllString(err.Error(), ""))
	}
	if p.TargetIsCache() {
		return a, errors.New("--url is not an HTTP address; give that of one item")
	}
	client, _, err := p.TargetDriver().Open(p.Target, driver.TargetOptions{Inputs: p.TargetInputs()})
	if err != nil {
		return a, err
	}
	defer client.Close()
	a.Raw = client.(target.Inspector).Inspect(&target.Request{ID: []byte(id)}, &a.reply)
	filled, err := template.Compile(path, template.URLPath, template.Scope{Variables: []string{"id"}, Env: s.Secrets.Env})
	if err != nil {
		return a, err
	}
	a.from, err = base(d).Parse(base(d).EscapedPath() + string(filled.Append(nil, [][]byte{[]byte(id)})))
	if err != nil {
		return a, errors.New("--url has a % that begins no escape; write it as %25")
	}
	return a, nil
}

func noItem(a answer) error {
	remedy := "check the address, and that the service is up"
	switch status := a.reply.Status; {
	case a.reply.Fate == results.Answered:
		return fmt.Errorf("--url gave no item: status %d, with a reply that is empty or reports an error; give the address of an item that exists, and any credentials with --header", status)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		remedy = "give valid credentials, as in --header 'Authorization: Bearer ${env:API_TOKEN}'"
	case status == http.StatusNotFound:
		remedy = "give the address of an item that exists"
	case status/100 == 3:
		remedy = fmt.Sprintf("only %d redirects on the same server are followed, so give the address that it points to, %q", maxRedirects, secrets.InText(a.Location()).Masked())
	case strings.Contains(a.reply.Problem(), "unknown authority"):
		remedy = "name your CA's certificate with --ca"
	}
	return fmt.Errorf("--url gave no item: %s; %s", a.reply.Problem(), remedy)
}
