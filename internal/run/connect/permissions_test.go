package connect

import "testing"

func TestOnlyLoopbackAndNamedHostsAreAllowed(t *testing.T) {
	allowed := Permissions{Hosts: []string{"Staging.Shop.Example:443", "2001:db8::1"}}
	for host, want := range map[string]bool{
		"localhost": true, "127.8.0.1": true, "::1": true, "::ffff:127.0.0.1": true, "staging.shop.example.": true, "[2001:db8::1]": true,
		"": false, "0.0.0.0": false, "127.0.0.1.shop.example": false, "localhost.shop.example": false, "shop.example": false, "2130706433": false,
	} {
		if got := allowed.Allows(host); got != want {
			t.Errorf("%q: allowed is %v", host, got)
		}
	}
}
