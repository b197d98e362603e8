package forms

import (
	"errors"
	"strings"
	"testing"
)

func TestPrintedNumbersAreReadExactly(t *testing.T) {
	for point, cases := range map[byte]map[string]string{
		'.': {
			"$1,234.50": "1234.50", "1,234.50 USD": "1234.50", "CHF 1’234.50": "1234.50", "Fr. 12.–": "12", "₹1,23,45,678.00": "12345678.00",
			"Rs.99": "99", "$.99": "0.99", "0.07": "0.07", "007": "7", "1 234 567.8": "1234567.8", "¥１，２００": "1200", "T-shirt: $12.": "12",
			"-$5.10": "-5.10", "$-5": "-5", "\u22125 €": "-5", "- 5 €": "-5", "Discount: -US$ 5": "-5", "\u200f١٬٢٣٤٫٥٠ ر.س": "1234.50",
			"99999999999999999999.01": "99999999999999999999.01", "Price (net): $5 (each)": "5",
		},
		',': {
			"1.234,50 €": "1234.50", "1\u00a0234,50\u00a0€": "1234.50", "1\u202f234\u202f567,5 €": "1234567.5", "1.234": "1234", "12,- Kč": "12",
			"€ -0,50": "-0.50", "ab 19,90 €/m²*": "19.90", "R$ 1.000,00": "1000.00", "kr. 99": "99", "1,799 €": "1.799",
		},
	} {
		for text, want := range cases {
			n, places, err := ReadPrinted(text, point)
			if err != nil || n.FloatString(places) != want {
				t.Errorf("%q with %c: got %v with %d places, %v; want %s", text, point, n, places, err, want)
			}
		}
	}
}

func TestWhatCouldBeMisreadIsRefused(t *testing.T) {
	for want, texts := range map[error][]string{
		errNoNumber: {"", "Sold out", strings.Repeat("1", 300)},
		errSeveral:  {"$15 $12", "12€99", "10-20", "1e5", "12⁹⁹", "1½", "2 for $5", "12 | 990", "1_000"},
		errGrouping: {"12,34", "1.234,50", "1.234.567", "0,123", "12 99", "1,234 567", "1,2345", ",99", "1234,567", "12.50 13.50"},
		errSign:     {"Price - $12", "SKU-12", "12.50-", "($12.50)"},
		errUnit:     {"$1.2k", "1.2M", "99¢", "99p", "3万円", "₹12 lakh"},
	} {
		for _, text := range texts {
			if n, _, err := ReadPrinted(text, '.'); !errors.Is(err, want) {
				t.Errorf("%q: got %v, %v; want %v", text, n, err, want)
			}
		}
	}
}
