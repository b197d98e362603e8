package mysqlctl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

// address is a dbctl.Address.
type address struct {
	// config lacks only the way to dial.
	config *mysql.Config
	// socket, if set, is used in place of host and port.
	host, port, socket string
}

// The options of a URL and the modes of TLS have the names that MySQL's own clients give them.
var (
	options  = []string{"socket", "ssl-ca", "ssl-cert", "ssl-key", "ssl-mode"}
	sslModes = []string{"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"}
)

var errMalformed = errors.New("the DSN is malformed; write mysql://user:password@host:3306/database for every server, " +
	"with special characters in the password percent-encoded")

func parse(dsn string) (*address, error) {
	u, err := url.Parse(strings.TrimSpace(dsn))
	// The parser's error quotes the URL. An @ after the host is the end of a password that was cut short.
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mariadb" || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errMalformed
	}
	given, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B")) // only in a web form is it a space
	if err != nil {
		return nil, errMalformed
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(options, name) {
			return nil, fmt.Errorf("the DSN has the unknown option %q; %s", name, problem.Suggest(name, options))
		}
		value := given.Get(name)
		if len(given[name]) > 1 {
			return nil, fmt.Errorf("the DSN has the option %s twice; keep one", name)
		}
		// MySQL's own clients take a path in parentheses, in place of percent-encoding.
		if strings.HasPrefix(value, "(") && strings.HasSuffix(value, ")") {
			given.Set(name, value[1:len(value)-1])
		}
	}
	a := &address{config: mysql.NewConfig(), host: u.Hostname(), port: cmp.Or(u.Port(), "3306"), socket: given.Get("socket")}
	port, err := strconv.ParseUint(a.port, 10, 16)
	switch {
	case err != nil || port == 0 || a.host == "" && a.socket == "":
		return nil, errMalformed
	case strings.Contains(a.host, ","):
		return nil, errors.New("the DSN has several hosts; give one, and list each replica under database.replica")
	case u.User.Username() == "":
		return nil, errors.New("the DSN has no user; write mysql://user:password@host:3306/database")
	}
	a.config.User, a.config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	a.config.Passwd, _ = u.User.Password()
	a.config.ConnectionAttributes, a.config.Logger = "program_name:cachedrill", &mysql.NopLogger{}
	return a, a.setTLS(given)
}

func (a *address) User() string { return a.config.User }

func (a *address) Hosts() []string {
	if a.socket != "" {
		return nil
	}
	return []string{a.host}
}

func (a *address) setTLS(given url.Values) error {
	files := tlsconfig.Config{CA: given.Get("ssl-ca"), Cert: given.Get("ssl-cert"), Key: given.Get("ssl-key")}
	mode := strings.ToUpper(given.Get("ssl-mode"))
	switch {
	case mode == "" && files.CA != "":
		mode = "VERIFY_CA"
	case mode == "":
		mode = "PREFERRED"
	case !slices.Contains(sslModes, mode):
		return fmt.Errorf("there is no ssl-mode %q; %s", mode, problem.Suggest(mode, sslModes))
	case mode == "DISABLED":
		return nil
	}
	config, err := files.Load()
	if err != nil {
		return fmt.Errorf("ssl-%w", problem.All(err)[0])
	}
	config.ServerName = a.host
	switch mode {
	case "VERIFY_IDENTITY":
		config = tlsconfig.ForHost(config, a.host)
	case "VERIFY_CA":
		if files.CA == "" {
			return errors.New("ssl-mode=VERIFY_CA needs an authority; add ssl-ca=FILE, or use VERIFY_IDENTITY")
		}
		config.InsecureSkipVerify = true
		config.VerifyConnection, err = signedBy(files.CA)
	default:
		config.InsecureSkipVerify = true
	}
	a.config.TLS, a.config.AllowFallbackToPlaintext = config, mode == "PREFERRED"
	// Logins by token, as with Amazon's IAM, send the password as it is. Only a server that has proved who it is may have that.
	a.config.AllowCleartextPasswords = strings.HasPrefix(mode, "VERIFY")
	return err
}

// signedBy checks a certificate but not its name, which the one that a server makes for itself lacks.
// It trusts that file alone: without a name, anyone's certificate from a public authority would pass.
func signedBy(file string) (func(tls.ConnectionState) error, error) {
	pem, _, err := inputfile.Certificate.Read(file)
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(pem)
	return func(state tls.ConnectionState) error {
		intermediates := x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: authorities, Intermediates: intermediates})
		return err
	}, err
}
