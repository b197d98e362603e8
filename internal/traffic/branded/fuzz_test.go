package branded

import (
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"PRD00000000001", "PRDAzL8n0Y58m7", "PRDzzzzzzzzzzz", "PRD"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if snowflake, ok := Parse(text, "PRD"); ok && string(Append([]byte("PRD"), snowflake)) != text {
			t.Errorf("it reads as %d, which is spelt otherwise", snowflake)
		}
	})
}
