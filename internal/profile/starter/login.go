package starter

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/page"
)

// The variables from which a drafted login takes its account.
const (
	UserVariable     = "LOGIN_USER"
	PasswordVariable = "LOGIN_PASSWORD"
)

// Login is a login form, as a session's two requests.
type Login struct {
	// Page has the form, and Action is where it is sent.
	Page, Action string
	// Captures are selectors by the name of their placeholder.
	Captures, Fields []Pair
	// Lapsed is the title of the page that stands in for an item, where that comes with status 200.
	Lapsed string
}

// Pair is a name and its value.
type Pair struct{ Name, Value string }

const passwordInput = "input[type=password]"

var (
	loginWords   = regexp.MustCompile(`(?i)\b(log[ _-]?(in|on)|sign[ _-]?(in|on)|anmeld\w*|connexion|iniciar sesi)`)
	loginAddress = regexp.MustCompile(`(?i)(log[_-]?(in|on)|sign[_-]?(in|on))([^a-z]|$)|/(sso|saml2?|oauth2?|authorize|auth|sessions?/new)([/?]|$)`)
	userName     = regexp.MustCompile(`(?i)user|name|mail|log|account`)
	// returnName holds where to go after the login, which a session has no use for.
	returnName = regexp.MustCompile(`(?i)^_?(next|redirect|return|destination|continue|back|target_path)`)
	// shortWord is a setting of the form. Anything longer may be new at each visit.
	shortWord = regexp.MustCompile(`^([a-z]{1,7}|\d)$`)
	plainText = regexp.MustCompile(`^[\pL\pN][\pL\pN :,.|_›–—-]{0,99}$`)
)

// leadsToLogin recognises a redirect by a word that the item's own address lacks, or by its carrying the way back.
func leadsToLogin(from, to *url.URL) bool {
	for name, values := range to.Query() {
		if returnName.MatchString(name) && strings.HasSuffix(values[0], from.RequestURI()) {
			return true
		}
	}
	word := loginAddress.FindString(to.RequestURI() + "/")
	return word != "" && !strings.EqualFold(word, loginAddress.FindString(from.RequestURI()+"/"))
}

// asksForLogin tells a page that stands in for the item from an item with a login box in its corner.
func (d *Draft) asksForLogin(doc document) bool {
	saysSo := loginWords.MatchString(doc.at("title", "")+" "+doc.at("h1", "")) && !loginWords.MatchString(d.ID)
	return saysSo && (doc.at(passwordInput, "name") != "" || loginLink(doc) != "")
}

func loginLink(doc document) string {
	return doc.at(`a[href#=((?i)log-?in|sign[_-]?in)]`, "href")
}

// readLogin drafts the login from the page at address. pathOf gives an address as a route has it, or "" for one on another server.
// It returns nil unless the page has a form with a user and a password, which is posted to this server.
func readLogin(reply target.Raw, address *url.URL, pathOf func(*url.URL) string) *Login {
	doc := parsePage(reply)
	password := doc.at(passwordInput, "name")
	anyForm, _ := page.Compile("form") // a valid selector
	form, err := page.ReadForm(reply.Body, reply.Header.Get("Content-Type"), anyForm, password, nil)
	if password == "" || err != nil || form.Method != http.MethodPost {
		return nil
	}
	action, err := address.Parse(form.Base)
	if err == nil {
		action, err = action.Parse(form.Action)
	}
	if err != nil || pathOf(action) == "" {
		return nil
	}
	if form.Action == "" {
		action = address
	}
	login := &Login{Page: pathOf(withoutReturn(address)), Action: pathOf(withoutReturn(action))}
	user, seen := userField(form), map[string]bool{}
	for _, e := range form.Entries {
		value := ""
		switch {
		case seen[e.Name], strings.ContainsAny(e.Name, `$'\`), returnName.MatchString(e.Name) && e.Type == "hidden":
		case e.Name == user:
			value = "${env:" + UserVariable + "}"
		case e.Name == password:
			value = "${env:" + PasswordVariable + "}"
		case e.Value == "":
		case e.Type == "hidden" && !shortWord.MatchString(e.Value):
			name := "form_" + strings.ToLower(strings.Trim(notInVariable.ReplaceAllString(strings.ToUpper(e.Name), "_"), "_"))
			if slices.ContainsFunc(login.Captures, func(p Pair) bool { return p.Name == name }) {
				name += strconv.Itoa(len(login.Captures))
			}
			login.Captures, value = append(login.Captures, Pair{name, "input[name='" + e.Name + "']"}), "${"+name+"}"
		default:
			value = strings.ReplaceAll(e.Value, "${", "$${")
		}
		if value != "" {
			login.Fields, seen[e.Name] = append(login.Fields, Pair{e.Name, value}), true
		}
	}
	if !seen[user] || !seen[password] {
		return nil
	}
	return login
}

func userField(form *page.Form) (name string) {
	for _, e := range form.Entries {
		switch {
		case e.Type != "text" && e.Type != "email":
		case userName.MatchString(e.Name):
			return e.Name
		default:
			name = cmp.Or(name, e.Name)
		}
	}
	return name
}

// withoutReturn also drops what looks like a token: it is of this visit alone, and must not be saved.
func withoutReturn(address *url.URL) *url.URL {
	plain, query := *address, address.Query()
	for name := range query {
		if returnName.MatchString(name) || len(secrets.InField(name, query.Get(name)).Typed()) > 0 {
			query.Del(name)
		}
	}
	plain.Path, _, _ = strings.Cut(plain.Path, ";jsessionid=")
	plain.RawQuery = query.Encode()
	return &plain
}
