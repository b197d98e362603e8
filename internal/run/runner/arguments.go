package runner

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/results"
)

// MaxScale is the largest factor by which a profile's rates can be multiplied.
const MaxScale = 1e6

// CheckScale refuses a factor that no profile can be run at.
func CheckScale(scale float64) error {
	if scale >= 1/MaxScale && scale <= MaxScale {
		return nil
	}
	return fmt.Errorf("--scale %v is out of range; give a factor from 0.000001 to 1000000", scale)
}

// Command is the command line that runs a profile with these options, without its secrets.
func Command(verb, source string, options profile.Options, permissions connect.Permissions) []string {
	args := []string{"cachedrill", verb, source}
	if options.Scale != 0 {
		args = append(args, "--scale", strconv.FormatFloat(options.Scale, 'f', -1, 64))
	}
	if options.Seed != nil {
		args = append(args, "--seed", strconv.FormatUint(*options.Seed, 10))
	}
	if options.Naive {
		args = append(args, "--naive")
	}
	for _, setting := range options.Set {
		args = append(args, "--set", setting)
	}
	for _, host := range permissions.Hosts {
		args = append(args, "--allow", host)
	}
	if permissions.Exec {
		args = append(args, "--allow-exec")
	}
	return MaskArgs(args, options.Secrets)
}

// MaskArgs takes the secrets out of a command's arguments. An override is masked as the saved profile
// is, since a credential that is short, or escaped as YAML, is recognised only by its place.
func MaskArgs(args []string, known *secrets.Registry) []string {
	masked := make([]string, len(args))
	for i, arg := range args {
		setting := strings.TrimPrefix(arg, "--set=")
		if !strings.HasPrefix(setting, "-") && strings.Contains(setting, "=") {
			arg = strings.TrimSuffix(arg, setting) + profile.MaskSetting(setting)
		}
		masked[i] = known.Redact(arg)
	}
	return masked
}

// MaskLabels takes out the secrets that are known, and those that a label's key or shape gives away.
func MaskLabels(labels results.Labels, known *secrets.Registry) results.Labels {
	masked := results.Labels{}
	for key, value := range labels {
		masked[known.Redact(key)] = known.Redact(secrets.InField(key, value).Masked())
	}
	return masked
}
