package builtin_test

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/profiles/builtin"
)

func Example() {
	fmt.Println(slices.Contains(builtin.Names(), "flash-sale"))
	_, err := builtin.YAML("flash-sail")
	fmt.Println(err)
	// Output:
	// true
	// there is no built-in profile "flash-sail"; did you mean "flash-sale"?
}
