package pgctl

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
)

// fileSettings are the settings that name a file. pgx reads each whole, as it parses an address.
var fileSettings = []struct {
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

// settingsIn reads a URL's query, or text in the form key=value.
func settingsIn(dsn string) url.Values {
	settings := url.Values{}
	if isURL(dsn) {
		_, query, _ := strings.Cut(strings.TrimSpace(dsn), "?")
		for parameter := range strings.SplitSeq(query, "&") {
			plain, _ := url.PathUnescape(parameter) // pgx refuses a malformed one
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

func isURL(address string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(address)), "://")
	return scheme == "postgres" || scheme == "postgresql"
}

// CheckFiles implements driver.FileChecker. It must come before pgx sees the DSN.
func (Driver) CheckFiles(dsn string) error {
	if strings.TrimSpace(dsn) == "" {
		return nil
	}
	settings := settingsIn(dsn)
	for _, file := range fileSettings {
		if !settings.Has(file.setting) {
			settings.Set(file.setting, os.Getenv(file.variable))
		}
	}
	if err := checkFilesIn(settings); err != nil {
		return err
	}
	// A service file can name the others in its turn.
	services, _, _ := inputfile.Settings.Read(settings.Get("servicefile")) // pgx reports a missing one, if it needs it
	return checkFilesIn(settingsIn(string(services)))
}

func checkFilesIn(settings url.Values) error {
	for _, file := range fileSettings {
		for _, path := range settings[file.setting] {
			// pgx does without some files, and sslrootcert=system names none.
			_, err := file.kind.Check(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("%s: %w", file.setting, err)
			}
		}
	}
	return nil
}
