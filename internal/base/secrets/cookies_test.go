package secrets

import "testing"

func TestACookieIsMaskedWithoutItsName(t *testing.T) {
	var keeper Registry
	keeper.Add("currency=EUR; sid=c2Vzc2lvbg==")
	keeper.Add("host=db.internal user=reporting")
	if got := keeper.Redact("c2Vzc2lvbg== EUR db.internal"); got != Mask+" EUR db.internal" {
		t.Errorf("got %q", got)
	}
}
