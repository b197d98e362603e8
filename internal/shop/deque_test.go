package shop

import (
	"testing"

	"pgregory.net/rapid"
)

func TestADequeActsLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d deque
		var plain []*query
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 4), 200, 400).Draw(t, "steps") {
			var got, want *query
			switch last := len(plain) - 1; {
			case step < 3 || last < 0:
				plain = append(plain, &query{})
				d.push(plain[last+1])
			case step == 3:
				got, want, plain = d.popOldest(), plain[0], plain[1:]
			default:
				got, want, plain = d.popNewest(), plain[last], plain[:last]
			}
			if got != want || d.length != len(plain) {
				t.Fatalf("took %p and left %d, want %p and %d", got, d.length, want, len(plain))
			}
		}
	})
}
