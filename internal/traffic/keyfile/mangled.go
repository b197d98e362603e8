package keyfile

import (
	"bytes"
	"regexp"
)

// stripTextGuard removes what exporters put around digits to keep a spreadsheet from changing them: ="007" or '007.
func stripTextGuard(id []byte) []byte {
	switch {
	case len(id) > 3 && id[0] == '=' && id[1] == '"' && id[len(id)-1] == '"':
		return id[2 : len(id)-1]
	case len(id) > 1 && id[0] == '\'' && allDigits(id[1:]):
		return id[1:]
	}
	return id
}

var (
	// The sign tells these from hexadecimal ids such as 12E45.
	scientific = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$`)
	formatted  = regexp.MustCompile(`^\d+[.,]00?$|^\d{1,3}([,'’\x{a0}\x{202f}]\d{3})+([.,]00?)?$`)
	dayOfMonth = regexp.MustCompile(`^\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)$`)
	errorValue = regexp.MustCompile(`^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|ERROR!|##+)$`)
)

// mangled says what an id has been turned into on its way through a spreadsheet, or returns "".
func mangled(id []byte) string {
	const maxMangled = 30
	switch {
	case string(id) == "NULL" || string(id) == `\N` || string(id) == "NaN" || id[0] == '#' && errorValue.Match(id):
		return "a missing value"
	case !isDigit(id[0]) || len(id) > maxMangled || allDigits(id):
		return ""
	case scientific.Match(id):
		return "a long number that a spreadsheet has rounded"
	case formatted.Match(id):
		return "a number that a spreadsheet has formatted"
	case dayOfMonth.Match(id):
		return "text that a spreadsheet has turned into a date"
	}
	return ""
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func allDigits(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
