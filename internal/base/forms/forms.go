// Package forms recognises a value after a store or a page has rounded it, changed its unit or formatted it.
package forms

import (
	"math"
	"math/big"
	"regexp"
	"strings"
	"unicode"
)

// maxLength is that of the longest text that can be a number.
const maxLength = 200

var (
	// The exponent is short so that no reply can ask for a number with a billion digits.
	decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)
	// formatted is one number within a few other characters, and grouped the part of it before the point.
	formatted = regexp.MustCompile(`^(\D{0,30})(\d(?:[\d.,'’\p{Zs}]{0,40}\d)?)\D{0,30}$`)
	grouped   = regexp.MustCompile(`^(\d+|\d{1,3}(\D\d{2,3})*\D\d{3})$`)
	// unitPowers are those of ten between usual units, such as cents and euros.
	unitPowers = []int{0, 2, -2, 3, -3}
)

// Form is how a text shows a value.
type Form struct {
	// Power is that of ten by which the value was divided: 2 if 4900 is shown as $49.00.
	Power   int
	Rounded bool
}

// Shows reports whether shown is the number written in some form, as "27.893,50 €" is 27893.5 and "$52.37" is 5237.
func Shows(shown, written string) (form Form, ok bool) {
	if shown == written {
		return Form{}, true
	}
	values := readings(written)
	for _, a := range readings(shown) {
		for _, b := range values {
			for _, power := range unitPowers {
				scaled := new(big.Rat).Quo(b, PowerOfTen(power))
				// Too many values round to a single digit of another unit.
				mayRound := power == 0 && a.Sign() != 0 || power == 2 && new(big.Rat).Abs(a).Cmp(PowerOfTen(1)) >= 0
				switch {
				case a.Cmp(scaled) == 0:
					return Form{Power: power}, true
				case !ok && mayRound && isRounded(a, scaled):
					form, ok = Form{Power: power, Rounded: true}, true
				}
			}
		}
	}
	return form, ok
}

// IsNear reports whether shown is within a twentieth of written, as after rounding to tens or to a price that ends in 99.
func IsNear(shown, written string) bool {
	for _, a := range readings(shown) {
		for _, b := range readings(written) {
			x, _ := a.Float64()
			y, _ := b.Float64()
			if math.Abs(x-y) <= math.Abs(y)/20 {
				return true
			}
		}
	}
	return false
}

// IsBlank reports whether text is what a field holds when its value has gone missing, such as "", "$0.00" or "NaN".
func IsBlank(text string) bool {
	switch strings.Trim(LettersAndDigits(text), "0") {
	case "", "null", "nil", "none", "nan", "undefined":
		return true
	}
	return false
}

// readings lists the numbers that a text can stand for. "1,234 €" has two, since the comma may group or be the point.
func readings(text string) (all []*big.Rat) {
	if n := Number(text); n != nil {
		return []*big.Rat{n}
	}
	parts := formatted.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	for _, point := range []string{".", ","} {
		whole, fraction, _ := strings.Cut(parts[2], point)
		n := Number(LettersAndDigits(whole) + "." + fraction)
		if n == nil || !grouped.MatchString(whole) {
			continue
		}
		// The hyphen of "drill-123" is no sign.
		if strings.ContainsAny(parts[1], "-−") && LettersAndDigits(parts[1]) == "" {
			n.Neg(n)
		}
		all = append(all, n)
	}
	return all
}

// Fingerprint is the same for all forms of a number that are not rounded: it hashes the digits, less the zeros at
// either end. It is 0 for a text with under three digits, which any key may have by chance. It does not allocate.
func Fingerprint[T string | []byte](text T) (sum uint64) {
	if len(text) > maxLength {
		return 0
	}
	var pending uint64
	digits := 0
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 || digit == 0 && digits == 0 {
			continue
		}
		pending, digits = pending*11+uint64(digit)+1, digits+1
		if digit != 0 {
			sum = pending
		}
	}
	if digits < 3 {
		return 0
	}
	return sum
}

// IsRounded reports whether shown is the number written, after a store has cut it to fewer places,
// rounded it to five cents, or kept it in a binary fraction.
func IsRounded(shown, written string) bool {
	a, b := Number(shown), Number(written)
	return a != nil && b != nil && isRounded(a, b)
}

func isRounded(a, b *big.Rat) bool {
	kept, _ := a.FloatPrec()
	sent, _ := b.FloatPrec()
	gap, _ := new(big.Rat).Sub(a, b).Float64()
	size, _ := b.Float64()
	gap = math.Abs(gap)
	return kept < sent && gap < math.Pow10(-kept) || sent > 0 && gap < 0.05 || gap <= math.Abs(size)/(1<<23)
}

// IsConverted reports whether shown is the value written in another unit, or with a currency and separators.
// It errs towards yes, as suits a restore. A verdict goes by Shows.
func IsConverted(shown, written string) bool {
	if Number(shown) != nil && Number(written) != nil {
		return UnitRatio(written, shown) != nil
	}
	shown, written = LettersAndDigits(shown), LettersAndDigits(written)
	return len(written) >= 3 && len(shown) <= len(written)+8 && strings.Contains(shown, written)
}

// UnitRatio returns written over shown if that is a small power of ten, as it is for cents and euros.
func UnitRatio(written, shown string) *big.Rat {
	a, b := Number(written), Number(shown)
	if a == nil || b == nil || b.Sign() == 0 {
		return nil
	}
	ratio := a.Quo(a, b)
	for _, power := range unitPowers {
		if ratio.Cmp(PowerOfTen(power)) == 0 {
			return ratio
		}
	}
	return nil
}

// Number is nil unless text is a decimal number.
func Number(text string) *big.Rat {
	if len(text) > maxLength || !decimal.MatchString(text) {
		return nil
	}
	n, _ := new(big.Rat).SetString(text)
	return n
}

// PowerOfTen takes negative powers too.
func PowerOfTen(power int) *big.Rat {
	n := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(power, -power))), nil))
	if power < 0 {
		return n.Inv(n)
	}
	return n
}

// LettersAndDigits drops all else, and lowers the case.
func LettersAndDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}
