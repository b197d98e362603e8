package chaos

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
)

func keysOf[T any]() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		keys = append(keys, field.Name+" "+field.Type.Kind().String()+" "+field.Tag.Get("yaml"))
	}
	return keys
}

func TestStepHasEveryKeyOfAProfilesStep(t *testing.T) {
	if got, want := keysOf[Step](), keysOf[fault.Step](); !slices.Equal(got, want) {
		t.Errorf("Step has\n%q, and fault.Step\n%q", got, want)
	}
}

func TestStepSurvivesConversion(t *testing.T) {
	step := Step{Name: "x", For: new(time.Second), Keys: []string{"k"}, Network: Network{Bandwidth: 50, Proxy: "app"}}
	if err := step.Memory.UnmarshalText([]byte("50%")); err != nil {
		t.Fatal(err)
	}
	want := step
	want.Recover = 30 * time.Second
	step.SetDefaults()
	if !reflect.DeepEqual(step, want) || step.internal().Memory.String() != "50% of what is in use" {
		t.Errorf("got %+v, want %+v", step, want)
	}
}
