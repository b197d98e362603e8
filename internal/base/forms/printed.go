package forms

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Why a text is not read as a number. Each follows the text in a message.
var (
	errNoNumber = errors.New("has no number")
	errSeveral  = errors.New("has more than one number")
	errGrouping = errors.New("is not grouped as such a number is")
	errSign     = errors.New("may or may not be negative")
	errUnit     = errors.New("counts in thousands, cents or the like")
)

var (
	// aroundDigits splits a text at its first and its last digit.
	aroundDigits = regexp.MustCompile(`^(\D*)(\d(?:.*\d)?)(\D*)$`)
	// Groups have three digits. In India all but the last have two.
	thousands = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(_\d{3})+|[1-9]\d?(_\d\d)+_\d{3})$`)
	// hyphenated is a dash within a word, and minus one that only a currency parts from the digits.
	hyphenated = regexp.MustCompile(`\pL-\pL`)
	minus      = regexp.MustCompile(`^(?:- ?|[^-]*[^\pL-]-)(?:[\pL.]{0,4}\p{Sc}? ?)$`)
	// otherUnit matches what follows the digits of "1.2k" and "99¢".
	otherUnit = regexp.MustCompile(`^ ?([¢万萬千億亿만천억]|([MBp]|(?i:k|ct|cents?|mn|bn|mio|mrd|tsd|mil|[mb]illion\pL*|thousand|lakhs?|cr|crores?|тыс|млн))(\PL|$))`)
	// fractional matches a ½ or raised digits, unless they belong to a unit such as m².
	fractional = regexp.MustCompile(`(^|\PL)\pN`)
)

// ReadPrinted reads the one number in a text such as "1.234,50 €", whose decimal mark is point. places is how many digits follow
// that. It refuses whatever could be read in two ways, since a wrong price is worse than none.
func ReadPrinted(text string, point byte) (n *big.Rat, places int, err error) {
	if len(text) > maxLength {
		return nil, 0, errNoNumber
	}
	found := aroundDigits.FindStringSubmatch(strings.Join(strings.Fields(strings.Map(plainRune(point), text)), " "))
	if found == nil {
		return nil, 0, errNoNumber
	}
	before, digits, after := found[1], found[2], found[3]
	// The mark in "$.99" is part of the number, and the one in "Rs.99" is not.
	if rest, mark := cutLastRune(before); mark == '.' || mark == ',' {
		if _, previous := cutLastRune(rest); !unicode.IsLetter(previous) {
			before, digits = rest, string(mark)+digits
		}
	}
	whole, fraction, _ := strings.Cut(digits, string(point))
	separator := strings.TrimLeft(whole, "0123456789")
	if separator != "" {
		whole = strings.ReplaceAll(whole, separator[:1], "_")
	}
	before = hyphenated.ReplaceAllString(before, "x")
	negative := minus.MatchString(before)
	switch {
	case strings.Trim(digits, "0123456789.,' ") != "", fractional.MatchString(before + "|" + after):
		return nil, 0, errSeveral
	case !thousands.MatchString(whole), strings.Trim(fraction, "0123456789") != "":
		return nil, 0, errGrouping
	case !negative && strings.Contains(before, "-"), strings.HasPrefix(after, "-"), strings.Contains(before, "(") && !strings.Contains(before, ")"):
		return nil, 0, errSign
	case otherUnit.MatchString(after):
		return nil, 0, errUnit
	}
	n, _ = new(big.Rat).SetString("0" + strings.ReplaceAll(whole, "_", "") + "." + fraction + "0") // only digits are left
	if negative {
		n.Neg(n)
	}
	return n, len(fraction), nil
}

func cutLastRune(text string) (rest string, last rune) {
	last, size := utf8.DecodeLastRuneInString(text)
	return text[:len(text)-size], last
}

// plainRune maps the many ways to print a digit, a mark or a sign to ASCII.
func plainRune(point byte) func(rune) rune {
	return func(r rune) rune {
		for _, zero := range [...]rune{'٠', '۰', '०', '০', '０'} {
			if r >= zero && r <= zero+9 {
				return '0' + r - zero
			}
		}
		switch {
		case r < utf8.RuneSelf:
			return r
		case r == '٫':
			return rune(point)
		case strings.ContainsRune("’ʼ‘´٬", r):
			return '\''
		case r == '，':
			return ','
		case r == '．':
			return '.'
		case r == '−', unicode.Is(unicode.Pd, r):
			return '-'
		case unicode.Is(unicode.Cf, r): // marks of direction, which nobody sees
			return -1
		}
		return r
	}
}
