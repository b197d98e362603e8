package netprobe

import (
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func TestClientsAreToldByTheProxysAddress(t *testing.T) {
	for _, c := range []struct {
		viaProxy bool
		own      string
		others   []string
		want     control.Clients
	}{
		{true, "10.0.0.2", []string{"10.0.0.3", "10.0.0.2"}, control.Others},
		{true, "10.0.0.2", []string{"10.0.0.3"}, control.OnlyUs},
		{true, "127.0.0.1", []string{"127.0.0.1"}, control.Unknown},
		{true, "127.0.0.1", nil, control.OnlyUs},
		{false, "10.0.0.2", []string{"10.0.0.3"}, control.Others},
		{false, "10.0.0.2", nil, control.OnlyUs},
	} {
		if got := clientsAtServer(c.viaProxy, c.own, c.others); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRealServersListTheirClients(t *testing.T) {
	slow.Skip(t)
	cache, err := servers.StartValkey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer cache.Close()
	postgres, err := servers.StartPostgres(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer postgres.Close()
	prober := New(nil)
	defer prober.Close()

	for address, connect := range map[string]func() error{
		cache.URL(): func() error {
			conn, err := net.Dial("tcp", cache.Addr())
			if err == nil {
				t.Cleanup(func() { conn.Close() })
				_, _ = conn.Write([]byte("GET k\r\n"))
				_, err = conn.Read(make([]byte, 16))
			}
			return err
		},
		postgres.PrimaryDSN: func() error {
			conn, err := pgconn.Connect(t.Context(), postgres.PrimaryDSN)
			if err == nil {
				t.Cleanup(func() { conn.Conn().Close() })
			}
			return err
		},
	} {
		for _, want := range []control.Clients{control.OnlyUs, control.Others} {
			// The first turn's path stays open, and must not pass for an application.
			for range 2 {
				path, err := prober.Open(address, nil)
				if err != nil {
					t.Fatal(err)
				}
				if got, err := path.AtServer(false, 5*time.Second); got != want || err != nil {
					t.Errorf("%s: got %v, %v; want %v", address, got, err, want)
				}
			}
			if err := connect(); err != nil {
				t.Fatal(err)
			}
		}
	}
}
