package starter

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
)

var (
	// net/url cannot parse an address with ${env:NAME} in its host.
	addressParts  = regexp.MustCompile(`^((?i:https?)://[^/?#]+|\$\{env:[^/?#]+)([^?#]*)(?:\?([^#]*))?`)
	typedPassword = regexp.MustCompile(`^(.*?://)([^:]*:)?(.+)(@[^@]*)$`)
	notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)
)

// FromRequest drafts a profile from the address of one item and headers of the form "Name: value".
// keyFile is where the profile will look for ids that are not numbered. Errors quote no credential.
func FromRequest(address string, headers []string, keyFile string) (*Draft, error) {
	parts := addressParts.FindStringSubmatch(strings.TrimSpace(address))
	if parts == nil || !utf8.ValidString(address) {
		return nil, errors.New("--url is not an HTTP address; give that of one item, such as https://staging.shop.example/products/42")
	}
	d := &Draft{URL: parts[1], Headers: map[string]string{}, Secrets: map[string]string{}}
	typed := address + strings.Join(headers, "\n")
	if user := typedPassword.FindStringSubmatch(d.URL); user != nil && !strings.Contains(user[2]+user[3], "${") {
		d.URL = user[1] + user[2] + d.hide("TARGET_PASSWORD", user[3], typed) + user[4]
	}
	for i, header := range headers {
		if err := d.addHeader(header, typed); err != nil {
			return nil, fmt.Errorf("--header number %d %w", i+1, err)
		}
	}
	segments, parameters := strings.Split(parts[2], "/"), strings.FieldsFunc(parts[3], func(r rune) bool { return r == '&' })
	for i, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		hide := func(credential string) string { return d.hide(name, unescaped(credential), typed) }
		switch {
		case value == "":
		case secrets.NamesCredential(name) && !strings.Contains(value, "${"):
			parameters[i] = name + "=" + hide(value) // even a short one, which could otherwise be taken for the id
		default:
			parameters[i] = name + "=" + secrets.InField(name, value).Replace(hide)
		}
	}
	for i, segment := range segments {
		segments[i] = secrets.InText(segment).Replace(func(credential string) string { return d.hide("PATH_TOKEN", credential, typed) })
	}
	segments, found := d.takeID(segments, parameters)
	if !found {
		return nil, errors.New("--url names no item; give the address of one that exists, such as https://staging.shop.example/products/42")
	}
	d.Path = "/" + strings.TrimPrefix(strings.Join(segments, "/"), "/")
	if len(parameters) > 0 {
		d.Path += "?" + strings.Join(parameters, "&")
	}
	d.guessKeys(keyFile)
	return d, nil
}

func (d *Draft) addHeader(header, typed string) error {
	name, value, found := strings.Cut(header, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if !found || name == "" || value == "" || strings.ContainsAny(name, " $") || !utf8.ValidString(header) {
		return errors.New("is not a header; write it as 'Name: value'")
	}
	for earlier := range d.Headers {
		if strings.EqualFold(earlier, name) {
			return fmt.Errorf("repeats %s; join the values in one", earlier)
		}
	}
	variable := name
	if strings.EqualFold(name, "Authorization") {
		variable = "API_TOKEN"
	}
	hide := func(credential string) string { return d.hide(variable, credential, typed) }
	credentials := secrets.InHeader(name, value)
	if strings.EqualFold(name, "Cookie") && len(credentials.Typed()) > 0 && !strings.Contains(value, "${") {
		d.Headers[name] = hide(value) // one variable for all that was copied from a browser
		return nil
	}
	d.Headers[name] = credentials.Replace(hide)
	return nil
}

func unescaped(parameter string) string {
	plain, err := url.QueryUnescape(parameter)
	if err != nil {
		return parameter
	}
	return plain
}

// hide returns a reference to a new environment variable, one that the typed arguments do not use.
func (d *Draft) hide(name, secret, typed string) string {
	base := strings.TrimPrefix(strings.Trim(notInVariable.ReplaceAllString(strings.ToUpper(name), "_"), "_"), "X_")
	if base == "" || base[0] <= '9' {
		base = "TARGET_" + base
	}
	variable := base
	for n := 2; d.Secrets[variable] != "" || strings.Contains(typed, "${env:"+variable+"}"); n++ {
		variable = base + "_" + strconv.Itoa(n)
	}
	d.Secrets[variable] = secret
	return "${env:" + variable + "}"
}
