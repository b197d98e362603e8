package profile

import (
	"reflect"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Schema returns the JSON Schema of a profile, for editors. It checks each key by
// itself; only Load checks how they fit together.
func Schema() ([]byte, error) {
	preset, _ := reflect.TypeFor[target.Hit]().FieldByName("Preset")
	return yamldoc.Schema[Profile](yamldoc.SchemaOptions{
		Title:     "cachedrill profile",
		Overrides: map[string]string{naiveKey: "What --naive changes: paths and values as --set takes them. It may not touch assertions."},
		Scalars: map[reflect.Type]yamldoc.Scalar{
			reflect.TypeFor[workloads.Rate]():   {Patterns: []string{yamldoc.RatePattern}, Words: []string{"max"}},
			reflect.TypeFor[assertions.Limit](): {Patterns: []string{yamldoc.DurationPattern, yamldoc.RatioPattern, yamldoc.RatePattern}, Number: true},
			reflect.TypeFor[shop.TTL]():         {Patterns: []string{yamldoc.DurationPattern}, Words: []string{"none"}},
			reflect.TypeFor[shop.Warm]():        {Words: []string{"steady", "none", "all"}},
			reflect.TypeFor[WarmUp]():           {Patterns: []string{yamldoc.DurationPattern}},
			reflect.TypeFor[target.Hit]():       {Words: strings.Split(preset.Tag.Get("enum"), ",")},
			reflect.TypeFor[fault.Bandwidth]():  {Patterns: []string{yamldoc.NumberPattern + " *[kKM]B/s"}},
		},
	})
}
