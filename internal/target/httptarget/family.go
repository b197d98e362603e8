package httptarget

import (
	"context"
	"net/netip"
	"slices"
	"time"
)

// ipv4HeadStart is how long IPv4 is tried alone. Many machines resolve IPv6 addresses that they have no route to.
const ipv4HeadStart = 300 * time.Millisecond

// oneFamily returns a name's IPv4 addresses or its IPv6 ones: those of the kind that took a connection first.
// Using both would count each server twice, and send every other request to where nothing may listen.
func (o *origin) oneFamily(ctx context.Context, addresses []netip.Addr) []netip.Addr {
	ipv4 := slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return !a.Unmap().Is4() })
	ipv6 := slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return a.Unmap().Is4() })
	if len(ipv4) == 0 || len(ipv6) == 0 {
		return addresses
	}
	if o.answeredAt.Load() == nil {
		o.answeredAt.CompareAndSwap(nil, o.firstToAnswer(ctx, ipv4, ipv6))
	}
	answered := o.answeredAt.Load()
	if answered != nil && !answered.Unmap().Is4() {
		return ipv6
	}
	return ipv4
}

// firstToAnswer is nil if no address takes a connection.
func (o *origin) firstToAnswer(ctx context.Context, ipv4, ipv6 []netip.Addr) *netip.Addr {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, port := o.firstHop()
	outcomes, pending := make(chan *netip.Addr, len(ipv4)+len(ipv6)), 0
	try := func(addresses []netip.Addr) {
		pending += len(addresses)
		for _, address := range addresses {
			go func() {
				socket, err := (&server{address: netip.AddrPortFrom(address.Unmap(), port)}).dial(ctx)
				if err != nil {
					outcomes <- nil
					return
				}
				_ = socket.Close() // nothing was sent
				outcomes <- &address
			}()
		}
	}
	try(ipv4)
	headStart := time.After(ipv4HeadStart)
	for pending > 0 {
		select {
		case answered := <-outcomes:
			if answered != nil {
				return answered
			}
			pending--
			if pending > 0 {
				continue
			}
		case <-headStart:
		}
		try(ipv6)
		ipv6 = nil
	}
	return nil
}
