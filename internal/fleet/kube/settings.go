package kube

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// leastMemory catches a forgotten unit: to Kubernetes, 512 is bytes and 512m is half of one.
const leastMemory = 64 << 20

// Settings are the user's choices of where and how the pods run.
type Settings struct {
	Image string
	// Context and Namespace default to kubectl's.
	Context, Namespace string
	// CPU and Memory are what each pod requests, as Kubernetes quantities.
	CPU, Memory string
	// Claim names a PersistentVolumeClaim that holds the files too large for a ConfigMap.
	Claim        string
	PullSecrets  []string
	NodeSelector map[string]string
}

var (
	label     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	subdomain = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`)
	quantity  = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)([a-zA-Z]*)$`)

	cpuUnits    = map[string]float64{"": 1, "m": 1e-3}
	memoryUnits = map[string]float64{"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40}
)

// Validate words its problems by the flags of run.
func (s Settings) Validate() error {
	var problems []error
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	switch {
	case s.Image == "":
		refuse("--workers needs --image; build one from scripts/Dockerfile, and push it where the cluster can pull it")
	case strings.ContainsFunc(s.Image, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }):
		refuse("--image %q is no image's name; write REPOSITORY:TAG", s.Image)
	}
	if s.Namespace != "" && !label.MatchString(s.Namespace) {
		refuse("--namespace %q is no namespace's name; see \"kubectl get namespaces\"", s.Namespace)
	}
	if amount(s.CPU, cpuUnits) < 1e-3 {
		refuse("--cpu %q is no number of cores; write one such as 2 or 500m", s.CPU)
	}
	if amount(s.Memory, memoryUnits) < leastMemory {
		refuse("--memory %q is not at least 64Mi; write an amount such as 512Mi or 2Gi", s.Memory)
	}
	if s.Claim != "" && !subdomain.MatchString(s.Claim) {
		refuse("--volume %q is no claim's name; see \"kubectl get persistentvolumeclaims\"", s.Claim)
	}
	for _, name := range s.PullSecrets {
		if !subdomain.MatchString(name) {
			refuse("--image-pull-secret %q is no Secret's name; see \"kubectl get secrets\"", name)
		}
	}
	return errors.Join(problems...)
}

// amount is 0 for text that is no quantity in these units.
func amount(text string, units map[string]float64) float64 {
	parts := quantity.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	if err != nil {
		return 0
	}
	return number * units[parts[2]]
}
