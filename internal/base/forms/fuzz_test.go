package forms

import (
	"math/big"
	"strings"
	"testing"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// FuzzPrinted checks that a number which is read has exactly the digits of its text.
func FuzzPrinted(f *testing.F) {
	for _, seed := range []string{"1.234,50 €", "-$.99", "Rs.1,00,000", "١٢٫٥", "12 m² (net)", "1'000.–"} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, comma bool) {
		point := map[bool]byte{false: '.', true: ','}[comma]
		n, places, err := ReadPrinted(text, point)
		if err != nil {
			return
		}
		digits := strings.FieldsFunc(strings.Map(plainRune(point), text), func(r rune) bool { return r < '0' || r > '9' })
		want, _ := new(big.Int).SetString(strings.Join(digits, ""), 10)
		if n.Abs(n).Mul(n, PowerOfTen(places)).Cmp(new(big.Rat).SetInt(want)) != 0 {
			t.Errorf("it reads with the digits %s", n)
		}
	})
}

// FuzzPrintedInEachLanguage reads what Unicode's locale data prints.
func FuzzPrintedInEachLanguage(f *testing.F) {
	f.Add(int32(123456789))
	f.Add(int32(-5))
	f.Fuzz(func(t *testing.T, cents int32) {
		for tag, point := range map[string]byte{"en": '.', "de": ',', "de-CH": '.', "fr": ',', "sv": ',', "hi": '.', "bn": '.', "ar": '.', "fa": '.', "he": '.'} {
			text := message.NewPrinter(language.Make(tag)).Sprint(number.Decimal(float64(cents)/100, number.Scale(2)))
			n, _, err := ReadPrinted(text, point)
			if err != nil || n.Cmp(big.NewRat(int64(cents), 100)) != 0 {
				t.Errorf("%s: %q reads as %v, %v", tag, text, n, err)
			}
		}
	})
}
