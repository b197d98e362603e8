package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

// postgresFiles are the settings that name a file. The driver reads each whole, as it parses an address.
var postgresFiles = []struct {
	setting, variable string
	kind              inputfile.Kind
}{
	{"sslrootcert", "PGSSLROOTCERT", inputfile.Certificate},
	{"sslcert", "PGSSLCERT", inputfile.Certificate},
	{"sslkey", "PGSSLKEY", inputfile.Certificate},
	{"passfile", "PGPASSFILE", inputfile.Settings},
	{"servicefile", "PGSERVICEFILE", inputfile.Settings},
}

var (
	keywordSetting = regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))`)
	backslashed    = regexp.MustCompile(`\\(.)`)
)

// postgresSettings reads a URL's query, or text in the form key=value.
func postgresSettings(dsn string) url.Values {
	settings := url.Values{}
	if isPostgresURL(dsn) {
		_, query, _ := strings.Cut(strings.TrimSpace(dsn), "?")
		for parameter := range strings.SplitSeq(query, "&") {
			plain, _ := url.PathUnescape(parameter) // the driver refuses a malformed one
			name, value, _ := strings.Cut(plain, "=")
			settings.Add(name, value)
		}
		return settings
	}
	for _, match := range keywordSetting.FindAllStringSubmatch(dsn, -1) {
		settings.Add(match[1], backslashed.ReplaceAllString(match[2]+match[3], "$1"))
	}
	return settings
}

func isPostgresURL(address string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(address)), "://")
	return scheme == "postgres" || scheme == "postgresql"
}

// checkPostgresFiles must come before the driver sees the address.
func checkPostgresFiles(dsn string) error {
	if strings.TrimSpace(dsn) == "" {
		return nil
	}
	settings := postgresSettings(dsn)
	for _, file := range postgresFiles {
		if !settings.Has(file.setting) {
			settings.Set(file.setting, os.Getenv(file.variable))
		}
	}
	if err := checkFilesIn(settings); err != nil {
		return err
	}
	// A service file can name the others in its turn.
	services, _, _ := inputfile.Settings.Read(settings.Get("servicefile")) // the driver reports a missing one, if it needs it
	return checkFilesIn(postgresSettings(string(services)))
}

func checkFilesIn(settings url.Values) error {
	for _, file := range postgresFiles {
		for _, path := range settings[file.setting] {
			// The driver does without some files, and sslrootcert=system names none.
			_, err := file.kind.Check(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("%s: %w", file.setting, err)
			}
		}
	}
	return nil
}

// checkProbedFiles is checkPostgresFiles for the addresses through which network faults are confirmed.
func (p *Profile) checkProbedFiles() error {
	var problems problem.List
	for i, step := range p.Chaos {
		address, _ := template.Expand(step.Through, p.Secrets().Env) // a missing variable is reported with the hosts
		if isPostgresURL(address) {
			problems.Add(fmt.Sprintf("chaos.%d.through", i), checkPostgresFiles(address))
		}
	}
	return problems.Err()
}
