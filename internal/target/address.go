package target

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/template"
)

// address is a parsed target url.
type address struct {
	endpoint
	// authority is the host as the Host header has it.
	authority string
	prefix    string
	basicAuth string
}

// endpoint is where connections go.
type endpoint struct {
	secure bool
	host   string
	port   uint16
}

func (e endpoint) String() string {
	scheme := "http://"
	if e.secure {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(e.host, strconv.Itoa(int(e.port)))
}

// parseAddress never quotes the url in an error: it may hold a secret.
func parseAddress(text string, env func(string) (string, error)) (address, error) {
	if text == "" {
		return address{}, errors.New("it is missing; add, for example, url: https://staging.shop.example")
	}
	expanded, err := template.Expand(text, env)
	if err != nil {
		return address{}, err
	}
	u, err := url.Parse(strings.TrimSpace(expanded))
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return address{}, errors.New("this is not an HTTP address; write http://HOST:PORT or https://HOST")
	case u.RawQuery != "" || u.Fragment != "":
		return address{}, errors.New("it has a query or a fragment; move that to the route's path")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return address{}, errors.New("its port is out of range; write one from 1 to 65535")
	}
	parsed := address{
		endpoint:  endpoint{secure: u.Scheme == "https", host: u.Hostname(), port: uint16(port)},
		authority: u.Host,
		prefix:    strings.TrimSuffix(u.EscapedPath(), "/"),
	}
	if u.User != nil {
		password, _ := u.User.Password()
		parsed.basicAuth = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	return parsed, nil
}
