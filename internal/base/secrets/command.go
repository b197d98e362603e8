package secrets

import (
	"regexp"
	"slices"
	"strings"
)

// wordBreak joins a command's words, so that one search serves a list of arguments and a script for sh -c.
const wordBreak = "\x00"

var (
	longOption = regexp.MustCompile(`[\x00\s]--?([\w-]{3,})(?:\x00| +)`)
	// loginOptions are the options, not named like credentials, by which the usual clients take one.
	loginOptions = []struct{ program, option *regexp.Regexp }{
		{regexp.MustCompile(`\b(redis|valkey|keydb)-(cli|benchmark)\b`), regexp.MustCompile(`[\x00\s](-a|(?i:auth|requirepass|masterauth))(\x00| +)`)},
		{regexp.MustCompile(`\b(mysql|mariadb)(-?admin)?[\x00\s]`), regexp.MustCompile(`[\x00\s]-p`)},
		{regexp.MustCompile(`\b(sshpass|mongosh|login)[\x00\s]`), regexp.MustCompile(`[\x00\s]-p(\x00| +)`)},
		{regexp.MustCompile(`\bcurl\b`), regexp.MustCompile(`[\x00\s](-u|--user|--proxy-user)[\x00 =]*["']?[^\x00\s:]*:`)},
	}
	curlCookies = regexp.MustCompile(`\bcurl\b.*?[\x00\s]-b(?:\x00| +)`)
)

// InCommand finds the credentials in each word of a command.
func InCommand(words []string) []Found {
	line := newFound(wordBreak + strings.Join(words, wordBreak))
	line.searchText()
	line.searchOptions()
	for _, at := range headerLine.FindAllStringSubmatchIndex(line.bare, -1) {
		name := line.bare[max(at[2], at[6], at[10]):max(at[3], at[7], at[11])]
		line.searchHeader(name, span{max(at[4], at[8], at[12]), max(at[5], at[9], at[13])})
	}
	// $TOKEN and $(cat token) are for a shell to fill in.
	line.places = slices.DeleteFunc(line.places, func(p credentialSpan) bool { return shellValue.MatchString(line.bare[p.from:p.to]) })

	found := make([]Found, len(words))
	start := len(wordBreak)
	for i, word := range words {
		found[i] = newFound(word)
		for _, p := range line.places {
			found[i].add(max(p.from-start, 0), min(p.to-start, len(word)), p.least)
		}
		start += len(word) + len(wordBreak)
	}
	return found
}

var shellValue = regexp.MustCompile(`^\$([A-Z_][A-Z0-9_]*;?$|\d$|\(|\$\{)`)

func (f *Found) searchOptions() {
	// Each search begins at the blank that ended the last match, since that may lead the next option.
	for from := 0; ; from-- {
		at := longOption.FindStringSubmatchIndex(f.bare[from:])
		if at == nil {
			break
		}
		s := strengthOf(f.bare[from+at[2] : from+at[3]])
		from += at[1]
		if s != ordinary && !strings.HasPrefix(f.bare[from:], "-") {
			value := f.argumentAt(from)
			f.add(value.from, value.to, s.minLength(f.bare[value.from:value.to]))
		}
	}
	for _, login := range loginOptions {
		program := login.program.FindStringIndex(f.bare)
		if program == nil {
			continue
		}
		for _, at := range login.option.FindAllStringIndex(f.bare[program[0]:], -1) {
			value := f.argumentAt(program[0] + at[1])
			f.add(value.from, value.to, 1)
		}
	}
	for _, at := range curlCookies.FindAllStringIndex(f.bare, -1) {
		value := f.argumentAt(at[1])
		if strings.Contains(f.bare[value.from:value.to], "=") { // or else it names a file
			f.searchCookies(value)
		}
	}
}

// argumentAt is a whole word of the command, or a word of a script within one.
func (f *Found) argumentAt(from int) span {
	if strings.HasSuffix(f.bare[:from], wordBreak) {
		return f.upTo(from, wordBreak)
	}
	inside, isQuoted := f.quotedAt(from)
	if isQuoted {
		return inside
	}
	return f.wordAt(from, "")
}
