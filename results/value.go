package results

import (
	"math/big"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/digest"
)

// longestValue is the longest that is kept as it is. A longer one is hashed.
const longestValue = 200

// The exponent is short so that no reply can ask for a number with a billion digits.
var decimalNumber = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)

// NewValue returns text as a Value that equals every other spelling of the same number.
func NewValue(text string) Value {
	if len(text) > longestValue {
		// None of it is kept: a secret that was cut in two could no longer be masked.
		return Value{Text: string(digest.Append(nil, text))}
	}
	if decimalNumber.MatchString(text) {
		if number, ok := new(big.Rat).SetString(text); ok {
			places, _ := number.FloatPrec()
			return Value{Text: number.FloatString(places)}
		}
	}
	return Value{Text: strings.ToValidUTF8(text, "\uFFFD")}
}
