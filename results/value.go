package results

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// longestValue is how much of a value is kept as it is. The rest is hashed.
const longestValue = 200

// The exponent is short so that no reply can ask for a number with a billion digits.
var decimalNumber = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)

// NewValue returns text as a Value that equals every other spelling of the same number.
func NewValue(text string) Value {
	if len(text) > longestValue {
		sum := sha256.Sum256([]byte(text))
		return Value{Text: fmt.Sprintf("%s… (sha256 %x)", strings.ToValidUTF8(text[:40], ""), sum[:8])}
	}
	if decimalNumber.MatchString(text) {
		if number, ok := new(big.Rat).SetString(text); ok {
			places, _ := number.FloatPrec()
			return Value{Text: number.FloatString(places)}
		}
	}
	return Value{Text: strings.ToValidUTF8(text, "\uFFFD")}
}
