package chaos_test

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/chaos"
)

// A program that generates profiles can check each step before it writes it.
func ExampleStep_Validate() {
	step := chaos.Step{Name: "lag", Type: "replica-lag", Lag: 200 * time.Millisecond, At: 50 * time.Second, For: new(20 * time.Second)}
	step.SetDefaults()
	fmt.Println(step.Validate(time.Minute))
	fmt.Println(step.Validate(2*time.Minute), step.Planned(2*time.Minute).Span)
	// Output:
	// for: the step would end at 70s, after the run's 60s; shorten it or raise duration
	// <nil> {50s 1m10s}
}
