package template

import (
	"regexp"
	"strings"
)

// Role is what a reference to the environment is to the address around it.
type Role int

// The roles. In text that is no address, a reference has the role Other.
const (
	Other Role = iota
	// Leading begins the text, so it is a whole address or the start of one if the text is an address at all.
	Leading
	// Server is a host, a port or the name of a database.
	Server
	// Login is in the user or the password of a URL.
	Login
	// Parameter is a value in the query of a URL.
	Parameter
	// Password is the password in a connection string of KEY=VALUE words, and QuotedPassword is within its quotes.
	Password
	QuotedPassword
)

// Reference is one ${env:NAME}, at text[From:To].
type Reference struct {
	Name     string
	From, To int
	Role     Role
}

// hole stands for each byte of a reference, so that its colon is not taken for a part of the address.
const hole = "\x01"

var (
	// envReference also matches the escape $${, so that what follows one is not taken for a reference.
	envReference = regexp.MustCompile(`\$\$\{|\$\{\s*env:([^}]*)\}`)

	inAuthority      = regexp.MustCompile(`://[^/?#\s]*$`)
	beforeAt         = regexp.MustCompile(`^[^/?#\s]*@`)
	inParameter      = regexp.MustCompile(`(://|^\x01)[^\s?]*\?(\S*&)?[^\s&=]+=[^\s&]*$`)
	connectionString = regexp.MustCompile(`(^|\s)(host|hostaddr|dbname|service) *=`)
	serverWord       = regexp.MustCompile(`(^|\s)(host|hostaddr|port|dbname) *= *'?$`)
	passwordWord     = regexp.MustCompile(`(^|\s)(ssl)?password *= *('?)$`)
)

// References lists the references to the environment in text.
func References(text string) []Reference {
	var all []Reference
	bare := []byte(text)
	for _, at := range envReference.FindAllStringSubmatchIndex(text, -1) {
		if at[2] >= 0 {
			all = append(all, Reference{Name: strings.TrimSpace(text[at[2]:at[3]]), From: at[0], To: at[1]})
			copy(bare[at[0]:], strings.Repeat(hole, at[1]-at[0]))
		}
	}
	// No address is longer, and looking at all of a long text for each of its references would take for ever.
	const near = 2048
	for i, r := range all {
		all[i].Role = roleBetween(string(bare[max(0, r.From-near):r.From]), string(bare[r.To:min(len(bare), r.To+near)]))
	}
	return all
}

func roleBetween(before, after string) Role {
	hasWords := connectionString.MatchString(before + after)
	switch {
	case strings.TrimSpace(before) == "":
		return Leading
	case inAuthority.MatchString(before) && beforeAt.MatchString(after):
		return Login
	case inAuthority.MatchString(before), hasWords && serverWord.MatchString(before), strings.Trim(before, hole) == ":":
		return Server
	case inParameter.MatchString(before):
		return Parameter
	case !hasWords || !passwordWord.MatchString(before):
		return Other
	case strings.HasSuffix(before, "'"):
		return QuotedPassword
	case after == "" || after[0] == ' ':
		return Password
	}
	return Other
}

var quotedWord = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// Expand fills in text that can hold only ${env:NAME}. A value is escaped only where it lands in the
// login or the query of an address, so that a password may have any character.
func Expand(text string, env func(string) (string, error)) (string, error) {
	references := References(text)
	t, err := Compile(text, Plain, Scope{Env: func(name string) (string, error) {
		value, err := env(name)
		role := Other
		if len(references) > 0 {
			role, references = references[0].Role, references[1:]
		}
		switch {
		case role == Login:
			// The first colon ends the user, and any other is part of the password, so one variable may hold both.
			value = string(percentEncode(nil, []byte(value), "-_.~:"))
		case role == Parameter:
			value = string(queryValue(nil, []byte(value)))
		case role == QuotedPassword:
			value = quotedWord.Replace(value)
		case role == Password && strings.ContainsAny(value, " \t\r\n'\\"):
			value = "'" + quotedWord.Replace(value) + "'"
		}
		return value, err
	}})
	return string(t.tail), err
}
