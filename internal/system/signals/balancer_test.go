package signals

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// balanced gives each new connection to the next of some processes, and returns its URL.
func balanced(t *testing.T, processes int, page func(process int) string) []string {
	t.Helper()
	type processKey struct{}
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, page(r.Context().Value(processKey{}).(int)))
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, processKey{}, int(connections.Add(1)-1)%processes)
	}
	server.Start()
	t.Cleanup(server.Close)
	return []string{server.URL}
}

// readChecked reads, and waits for the check that this may start.
func readChecked(source Source) (Reading, error) {
	reading, err := source.Read()
	source.(*polled).snapshotter.(*scraper).checks[0].tasks.Wait()
	return reading, err
}

func TestABalancerIsRefused(t *testing.T) {
	unequal := balanced(t, 4, func(i int) string { return fmt.Sprintf("n %d\nprocess_start_time_seconds %[1]d", 100+i) })
	wantRefusal(t, open(t, Config{Scrape: unequal, Counter: "n"}, Systems{}), "several processes")
	wantRefusal(t, open(t, Config{Scrape: unequal, Gauge: "n"}, Systems{}), "several processes")
}

func TestProcessesThatBeginAlikeAreFoundUnderLoad(t *testing.T) {
	var requests atomic.Int64
	inTurn := balanced(t, 4, func(i int) string { return fmt.Sprint("n ", (int(requests.Load())+3-i)/4) })
	source := open(t, Config{Scrape: inTurn, Counter: "n"}, Systems{})
	read(t, source)
	for range eagerChecks {
		requests.Add(25)
		_, _ = readChecked(source)
	}
	wantRefusal(t, source, "several processes")
}

func TestProcessesThatShareACounterPass(t *testing.T) {
	var n atomic.Int64
	shared := balanced(t, 4, func(i int) string { return fmt.Sprintf("n %d\nlevel 3\nprocess_start_time_seconds %d", n.Add(1), i) })
	for _, config := range []Config{{Scrape: shared, Counter: "n"}, {Scrape: shared, Gauge: "level"}} {
		source := open(t, config, Systems{})
		for range 2 * checkEvery {
			_, err := readChecked(source)
			check(t, err)
		}
	}
}

func TestARestartIsNoBalancer(t *testing.T) {
	for restartAt := range int64(20) {
		var scrapes atomic.Int64
		one := balanced(t, 1, func(int) string {
			n := scrapes.Add(1)
			if n > restartAt {
				return fmt.Sprintf("n %d\nprocess_start_time_seconds 2", n)
			}
			return fmt.Sprintf("n %d\nprocess_start_time_seconds 1", 1000+n)
		})
		for _, config := range []Config{{Scrape: one, Counter: "n"}, {Scrape: one, Gauge: "n"}} {
			scrapes.Store(0)
			source := open(t, config, Systems{})
			for range 8 {
				_, err := readChecked(source)
				check(t, err)
			}
		}
	}
}
