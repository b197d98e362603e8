package target

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Decimal is the mark before the fraction of a printed number.
type Decimal string

// The decimal marks.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
)

// mark is 0 if none is stated.
func (d Decimal) mark() byte {
	switch d {
	case Point:
		return '.'
	case Comma:
		return ','
	}
	return 0
}

// numberFormat is a field's decimal and scale.
type numberFormat struct {
	point byte
	scale *big.Rat
}

var errNotPlain = errors.New("is no plain number")

// numberFormat is nil for a field that is read as text.
func (f *Field) numberFormat() (*numberFormat, error) {
	format := &numberFormat{point: f.Decimal.mark(), scale: big.NewRat(1, 1)}
	switch {
	case f.Decimal != "" && format.point == 0:
		return nil, problem.At("decimal", "%q is no decimal mark; write point or comma", f.Decimal)
	case f.Scale == nil && f.Decimal == "":
		return nil, nil
	case f.Scale == nil:
	case *f.Scale >= 1e-18 && *f.Scale <= 1e18:
		// The shortest digits that give the float are those that were typed, so 0.01 is exact.
		format.scale.SetString(strconv.FormatFloat(*f.Scale, 'f', -1, 64))
	default:
		return nil, problem.At("scale", "%v is out of range; write a number from 1e-18 to 1e18, such as 100 for cents", *f.Scale)
	}
	return format, nil
}

// read returns the scaled number, and what its last digit is worth. isJSON says that the text is a JSON number, which has
// a point whatever the decimal mark is, and drops the zeros at its end.
func (f *numberFormat) read(text string, isJSON bool) (n, step *big.Rat, err error) {
	if isJSON || f.point == 0 {
		n = forms.Number(text)
		if n == nil {
			return nil, nil, errNotPlain
		}
		return n.Mul(n, f.scale), nil, nil
	}
	n, places, err := forms.ReadPrinted(text, f.point)
	if err != nil {
		return nil, nil, err
	}
	return n.Mul(n, f.scale), new(big.Rat).Quo(f.scale, forms.PowerOfTen(places)), nil
}

// plain writes the number with as many places as it was shown with: "12,50 €" is 12.50, or 1250 in cents.
func (f *numberFormat) plain(text string, isJSON bool) (string, bool) {
	n, step, err := f.read(text, isJSON)
	if err != nil {
		return "", false
	}
	places, _ := n.FloatPrec()
	if step != nil {
		places, _ = step.FloatPrec()
	}
	return n.FloatString(places), true
}

// remedy is for a text that read refuses.
func (f *numberFormat) remedy(text string) string {
	_, _, err := f.read(text, false)
	// A long text, or one with many letters, may be a token, and could not be masked once it was cut.
	what := "the text there"
	if len(text) <= 40 && len(forms.LettersAndDigits(text)) <= 15 {
		what = strconv.Quote(text)
	}
	for _, other := range []Decimal{Point, Comma} {
		if _, _, otherErr := forms.ReadPrinted(text, other.mark()); otherErr == nil {
			return fmt.Sprintf("%s %v; write decimal: %s", what, err, other)
		}
	}
	return fmt.Sprintf("%s %v; select an element or an attribute with the number alone, or pick it out with regex", what, err)
}
