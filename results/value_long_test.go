package results

import (
	"strings"
	"testing"
)

func TestALongValueKeepsNoneOfItsText(t *testing.T) {
	long := strings.Repeat("token", maxValueLength)
	if value := NewValue(long); strings.Contains(value.Text, "token") || value == NewValue(long[1:]+"t") {
		t.Errorf("got %q", value.Text)
	}
}
