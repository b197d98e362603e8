package keyname

import "regexp"

var (
	nameToken = regexp.MustCompile(`[^:./|{}=?&]+`)
	// trailingWords is what may follow an id and still be shown, as ":stock" does in product:7:stock.
	trailingWords = regexp.MustCompile(`^\}?(?:[:./|][a-z]{2,12}){1,2}\}?$`)
)

// Kind is Shape for a name that may hold an id, which it reports. It tells product:7 from product:7:stock.
func Kind(key string, isID func(text string) bool) (kind string, hasID bool) {
	tokens := nameToken.FindAllStringIndex(key, -1)
	for i := len(tokens) - 1; i >= 0; i-- {
		from, to := tokens[i][0], tokens[i][1]
		// A name may begin with a version, as Django's ":1:" does.
		if i == 0 && from > 0 && len(tokens) > 1 && key[from-1] == ':' {
			break
		}
		if isID(key[from:to]) {
			return leadingWords.FindString(key[:from]) + "*" + trailingWords.FindString(key[to:]), true
		}
	}
	return Shape(key), false
}
