//go:build !race

package target

import "testing"

func TestSweepPersonasForAllocations(t *testing.T) {
	const page = "HTTP/1.1 200 OK\r\nSet-Cookie: cart=cart-of-anna\r\nContent-Length: 53\r\n\r\n" + productJSON
	client := openWithPersonas(t, productConfig(serveRaw(t, "127.0.0.1:0", saying(page, true))))
	request, reply := Request{ID: []byte("k7"), Persona: 2, Query: []byte("a=1")}, Reply{}
	if n := testing.AllocsPerRun(200, func() { client.Do(&request, &reply) }); n != 0 || !reply.Search.Broken.Any() {
		t.Errorf("%v allocations a request, and %+v", n, reply)
	}
}
