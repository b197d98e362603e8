package profile

import (
	"strings"
	"time"
)

// withSettle gives a write-behind shop's prices time for a flush that has just been missed, and for the next.
func (p *Profile) withSettle(reach string) string {
	if p.Shop == nil || p.Shop.Unflushed() == 0 {
		return reach
	}
	const restore = "\n      restore_from:"
	return strings.Replace(reach, restore, "\n      settle: "+(2*p.Shop.Unflushed()+time.Second).String()+restore, 1)
}
