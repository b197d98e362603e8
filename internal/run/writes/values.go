package writes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// value is what a key holds, as a request carries it.
type value struct {
	text string
	// json is text with its type. It is empty if that is not known, and the text then decides.
	json string
}

func quoted(text string) value {
	encoded, _ := json.Marshal(text) // a string always encodes
	return value{text, string(encoded)}
}

func (v value) isString() bool { return strings.HasPrefix(v.json, `"`) }

func (v value) isBoolean() bool { return v.json == "true" || v.json == "false" }

func (v value) isComposite() bool {
	return strings.HasPrefix(v.json, "{") || strings.HasPrefix(v.json, "[")
}

// recorded spells the value in the one way that lets it be compared.
func (v value) recorded() results.Value { return results.NewValue(v.text) }

func (v value) into(request *target.Request) {
	request.Value, request.ValueJSON = []byte(v.text), []byte(v.json)
	if v == null {
		request.Value = nil
	}
}

// sequence hands out one key's values, and repeats none. It starts anywhere in its range, and goes round that once.
type sequence struct {
	first, size, start, used int64
	*numberForm
}

// numberForm says how a sequence writes its numbers. Keys whose values look alike share one.
type numberForm struct {
	// step, if set, multiplies each number.
	step int64
	// bounded is set if the profile stated the range. Otherwise the values go on above it.
	bounded bool

	prefix, suffix string
	// width is the least number of digits, of which the last places follow the point.
	width, places int
	point         string
	isString      bool
	// only is the one other value that a boolean has.
	only string
}

// oneNumber matches a short text with a single number in it, such as 4900, -0.5, $19.90 or "19,90 €".
var oneNumber = regexp.MustCompile(`^(\D{0,20})(\d{1,40})(?:([.,])(\d{1,8}))?(\D{0,20})$`)

// newSequence draws values like the sample, unless the profile says otherwise. If other routes show the sample in another
// form, the values are plain whole numbers: only of those is it safe to guess that every route will show them as they are.
func newSequence(config target.Values, sample value, sameOnAllRoutes bool, random *rand.Rand) sequence {
	lowest, highest, stated := config.Range()
	s := sequence{first: lowest, size: highest - lowest + 1, numberForm: &numberForm{bounded: stated}}
	text := sample.text
	if !sample.isString() && strings.ContainsAny(text, "eE") {
		text = sample.recorded().Text
	}
	parts := oneNumber.FindStringSubmatch(text)
	if sample.isComposite() {
		parts = nil
	}
	switch {
	case stated || config.Format != "":
		if !stated && parts != nil {
			s.near(parts[2][:min(len(parts[2]), maxDigits)])
		}
		s.prefix, s.suffix, _ = strings.Cut(cmp.Or(config.Format, target.NumberMark), target.NumberMark)
	case sample.isBoolean():
		s = sequence{size: 1, numberForm: &numberForm{bounded: true, only: strconv.FormatBool(sample.json == "false")}}
	case parts != nil && (sameOnAllRoutes || strings.Trim(parts[1], "-")+parts[5] == ""):
		s.like(parts[1:], sample.isString(), sameOnAllRoutes)
	default:
		// As many digits as the text has characters will fit wherever that did.
		s.near(strings.Repeat("5", min(max(len(text), 3), 9)))
		s.isString = sample.isString()
	}
	s.start = random.Int64N(s.size)
	return s
}

// maxDigits is as many as every JSON reader keeps exact.
const maxDigits = 15

// like keeps the sample's sign, currency and decimal places.
func (s *sequence) like(parts []string, isString, varyFraction bool) {
	prefix, whole, point, fraction, suffix := parts[0], parts[1], parts[2], parts[3], parts[4]
	s.isString = isString
	switch {
	case varyFraction && strings.Trim(fraction, "0") != "":
		s.point, s.places, whole = point, len(fraction), whole+fraction
	case isString && fraction != "":
		suffix = point + strings.Repeat("0", len(fraction)) + suffix
	}
	if extra := len(whole) - maxDigits; extra > 0 {
		prefix, whole = prefix+whole[:extra], whole[extra:]
	}
	s.prefix, s.suffix, s.width = prefix, suffix, len(whole)
	s.near(whole)
}

// near sets the range to between three quarters and one and a half times a number, with no more
// digits than that has, and within the smallest kind of integer column that holds it.
func (s *sequence) near(digits string) {
	n, _ := strconv.ParseInt(digits, 10, 64) // it has at most maxDigits
	power := int64(math.Pow10(len(strconv.FormatInt(n, 10)) - 1))
	lowest, highest := max(n*3/4, power), min(max(n*3/2, n+2), 10*power-1)
	for _, limit := range []int64{math.MaxInt8, math.MaxUint8, math.MaxInt16, math.MaxUint16, math.MaxInt32, math.MaxUint32} {
		if n <= limit {
			highest = min(highest, limit)
		}
	}
	s.first, s.size = lowest, highest-lowest+1
}

// coarsen keeps to multiples of step, since a page that prints 12.34 cannot show 12.345, nor one that prints euros show cents.
func (s *sequence) coarsen(step *big.Rat) {
	units := new(big.Rat).Mul(step, forms.PowerOfTen(s.places))
	if s.only != "" || !units.IsInt() || !units.Num().IsInt64() || units.Num().Int64() <= max(s.step, 1) {
		return
	}
	by, old := units.Num().Int64(), max(s.step, 1)
	first, last := (s.first*old+by-1)/by, (s.first+s.size-1)*old/by
	if first <= last || !s.bounded {
		s.step, s.first, s.size = by, first, max(last-first+1, 1)
		s.start %= s.size
	}
}

// next returns false once a stated range is used up.
func (s *sequence) next() (value, bool) {
	n := s.first + s.used
	switch {
	case s.used < s.size:
		n = s.first + (s.start+s.used)%s.size
	case s.bounded:
		return value{}, false
	}
	s.used++
	if s.only != "" {
		return value{s.only, s.only}, true
	}
	digits := fmt.Sprintf("%0*d", s.width, n*max(s.step, 1))
	cut := len(digits) - s.places
	text := s.prefix + digits[:cut] + s.point + digits[cut:] + s.suffix
	if s.isString {
		return quoted(text), true
	}
	return value{text: text}, true
}
