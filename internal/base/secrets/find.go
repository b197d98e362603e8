package secrets

import (
	"regexp"
	"strings"
)

var (
	// A user without a password is a token, as in https://TOKEN@host.
	addressLogin = regexp.MustCompile(`://[^/:@\s\x00]*:([^\s/\x00]+)@|(?i:https?)://([^/:@\s\x00"]+)@`)
	// driverLogin is MySQL's address as Go programs write it, which is refused but may be given.
	driverLogin = regexp.MustCompile(`^[^:@\s]*:(.+)@(?:tcp|unix)\(`)
	jwt         = regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]+(\.[\w-]*)*`)
	bearer      = regexp.MustCompile(`\bBearer +([\w.~+/=\x01-]+)`)
	// named matches a name and what leads to its value.
	named = regexp.MustCompile(`name="([^"]+)"\r?\n\r?\n` + // a part of a multipart body
		`|([\w.\[\]%-]+)(?: += *|=)` + // a query, a form, a connection string or an XML attribute
		`|([\w.-]+)\\?["']?\s*:\s*`) // JSON or GraphQL
	element = regexp.MustCompile(`<(?:[\w.-]+:)?([\w.-]+)(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[((?s).*?)\]\]>|([^<]*[^<\s]))`)
	// headerLine is a header as a command's argument, alone or quoted within a script.
	headerLine  = regexp.MustCompile(`\x00(?:-H|--header=)?([\w-]+): *([^\x00\n]+)|'([\w-]+): *([^'\x00]+)'|"([\w-]+): *([^"\x00]+)"`)
	loginScheme = regexp.MustCompile(`^(?i:bearer|basic|token|api-?key) +`)
	anyScheme   = regexp.MustCompile(`^[\w-]+ +`)
	cookie      = regexp.MustCompile(`(?:([^=;\s]+)=)?"?([^;"\s]+)`)
	jsonNumber  = regexp.MustCompile(`^(\d+|\x01+)`)
)

// InText finds the credentials in an address, a path and query, a connection string, or a JSON, form or XML body.
func InText(text string) Found {
	f := newFound(text)
	f.searchText()
	return f
}

// InAddress finds only the login in an address. It suits text in a language of its own, such as PromQL.
func InAddress(text string) Found {
	f := newFound(text)
	f.searchLogins()
	return f
}

// InField finds the credentials in the value of a parameter or a field.
func InField(name, value string) Found {
	f := InText(value)
	least, isCredential := minInParameter(name, value)
	if isCredential {
		f.add(0, len(value), least)
	}
	return f
}

// InHeader finds the credentials in a header's value.
func InHeader(name, value string) Found {
	f := newFound(value)
	if !f.searchHeader(name, span{0, len(value)}) {
		f.searchText()
	}
	return f
}

func (f *Found) searchLogins() {
	if at := driverLogin.FindStringSubmatchIndex(f.bare); at != nil && !strings.Contains(f.bare, "://") {
		f.add(at[2], at[3], 1)
	}
	for _, at := range addressLogin.FindAllStringSubmatchIndex(f.bare, -1) {
		f.add(at[2], at[3], 1)
		f.add(at[4], at[5], minSessionIDLength)
	}
}

func (f *Found) searchText() {
	f.searchLogins()
	for _, at := range jwt.FindAllStringIndex(f.bare, -1) {
		f.add(at[0], at[1], 1)
	}
	for _, at := range bearer.FindAllStringSubmatchIndex(f.bare, -1) {
		word := f.bare[at[2]:at[3]]
		if LooksRandom(word) || strings.Contains(word, placeholderFill) {
			f.add(at[2], at[3], 1)
		}
	}
	for _, at := range element.FindAllStringSubmatchIndex(f.bare, -1) {
		s := strengthOf(f.bare[at[2]:at[3]])
		if s != ordinary {
			from, to := max(at[4], at[6]), max(at[5], at[7])
			f.add(from, to, s.minLength(f.bare[from:to]))
		}
	}
	// A value is searched once, however many names it has within it.
	searched := 0
	for _, at := range named.FindAllStringSubmatchIndex(f.bare, -1) {
		if at[1] > searched {
			searched = f.searchValue(at)
		}
	}
}

// searchValue looks at what follows a match of named, and returns how far it has taken the text for a credential.
func (f *Found) searchValue(match []int) int {
	nameFrom, from := max(match[2], match[4], match[6]), match[1]
	name := f.bare[nameFrom:max(match[3], match[5], match[7])]
	s := strengthOf(name)
	inQuery := nameFrom > 0 && strings.ContainsAny(f.bare[nameFrom-1:nameFrom], "?&")
	if s == ordinary && (!inQuery || !isBareKey(name)) {
		return from
	}
	value, isQuoted := f.quotedAt(from)
	switch {
	case match[2] >= 0:
		value = f.upTo(from, "\r\n")
	case isQuoted:
	case match[4] >= 0:
		value = f.wordAt(from, "&")
	default:
		value = span{from, from + len(jsonNumber.FindString(f.bare[from:]))}
	}
	value.from += len(loginScheme.FindString(f.bare[value.from:value.to]))
	least, isCredential := minInParameter(name, f.bare[value.from:value.to])
	if isCredential {
		f.add(value.from, value.to, least)
	}
	return value.to
}

// isBareKey is for two names that mean a credential in a query or a header, and nothing of the kind elsewhere.
func isBareKey(name string) bool {
	return strings.EqualFold(name, "key") || strings.EqualFold(name, "sig")
}

func minInParameter(name, value string) (least int, isCredential bool) {
	s := strengthOf(name)
	// A key made of a placeholder, as in ?key=product-${id}, selects the item.
	return s.minLength(value), s != ordinary || isBareKey(name) && !strings.Contains(value, placeholderFill)
}

// quotedAt returns the inside of the quotes that open at from. They are \" within a JSON string.
func (f *Found) quotedAt(from int) (inside span, found bool) {
	for _, quote := range []string{`"`, `'`, `\"`} {
		if !strings.HasPrefix(f.bare[from:], quote) {
			continue
		}
		from += len(quote)
		to := from
		for to < len(f.bare) && f.bare[to] != 0 && !strings.HasPrefix(f.bare[to:], quote) {
			if f.bare[to] == '\\' {
				to++
			}
			to++
		}
		return span{from, min(to, len(f.bare))}, true
	}
	return span{}, false
}

// wordAt ends at a blank, at one of stops, or at a quote that closes one from before.
func (f *Found) wordAt(from int, stops string) span {
	for _, quote := range []string{`"`, `'`} {
		if strings.Contains(f.bare[:from], quote) {
			stops += quote
		}
	}
	return f.upTo(from, stops+" \t\r\n\x00")
}

func (f *Found) upTo(from int, stops string) span {
	length := strings.IndexAny(f.bare[from:], stops)
	if length < 0 {
		return span{from, len(f.bare)}
	}
	return span{from, from + length}
}

// searchHeader reports whether the header is one that carries credentials.
func (f *Found) searchHeader(name string, at span) bool {
	value := f.bare[at.from:at.to]
	scheme := loginScheme.FindString(value)
	s := strengthOf(name)
	name = strings.ToLower(name)
	switch {
	case name == "cookie":
		f.searchCookies(at)
	case strings.HasSuffix(name, "authorization"):
		f.add(at.from+len(anyScheme.FindString(value)), at.to, 1)
	case s >= token, scheme != "" && s == session:
		f.add(at.from+len(scheme), at.to, 1)
	case s == session, isBareKey(name):
		f.add(at.from, at.to, minSessionIDLength)
	case scheme != "" && LooksRandom(value[len(scheme):]):
		f.add(at.from+len(scheme), at.to, 1)
	default:
		return false
	}
	return true
}

// searchCookies takes any long cookie for a login, since applications name those as they please.
func (f *Found) searchCookies(in span) {
	header := f.bare[in.from:in.to]
	for _, at := range cookie.FindAllStringSubmatchIndex(header, -1) {
		name, value := header[max(at[2], 0):max(at[3], 0)], header[at[4]:at[5]]
		switch {
		case len(value) >= minSessionIDLength, strings.Contains(value, placeholderFill):
			f.add(in.from+at[4], in.from+at[5], 1)
		case isSetting(value):
		case NamesCredential(name), len(value) >= shortest && mixesLettersAndDigits(value):
			// With its name, or session=anna would mask every mention of anna.
			f.add(in.from+at[0], in.from+at[1], 1)
		}
	}
}
