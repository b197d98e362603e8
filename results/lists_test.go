package results

import (
	"reflect"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/paged"
)

// fillFields gives every field a value of its own.
func fillFields(t *testing.T, v reflect.Value, next *int64) {
	t.Helper()
	*next += 37
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fillFields(t, field, next)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fillFields(t, v.Index(i), next)
		}
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fillFields(t, key, next)
		fillFields(t, value, next)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillFields(t, v.Elem(), next)
	case reflect.String:
		v.SetString(string(rune(*next)))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Float64:
		v.SetFloat(float64(*next) / 7)
	default:
		v.Set(reflect.ValueOf(*next * (*next%3*2 - 1)).Convert(v.Type()))
	}
}

func checkPacking[T any](t *testing.T, codec *paged.Codec[T]) {
	t.Helper()
	// The empty one shows that nothing is left over from the item before.
	want := make([]T, 3)
	var next int64
	fillFields(t, reflect.ValueOf(&want[0]).Elem(), &next)
	fillFields(t, reflect.ValueOf(&want[2]).Elem(), &next)
	list := paged.NewBuilder(&paged.Store{}, codec)
	for i := range want {
		list.Add(&want[i])
	}
	var got []T
	for item := range list.List().All() {
		got = append(got, *item)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("codecs.go lacks a field:\ngot  %+v\nwant %+v", got, want)
	}
}

func TestEveryFieldSurvivesStreaming(t *testing.T) {
	checkPacking(t, cellCodec)
	checkPacking(t, sampleCodec)
	checkPacking(t, hotKeysCodec)
	checkPacking(t, usageCodec)
	checkPacking(t, readingsCodec)
}
