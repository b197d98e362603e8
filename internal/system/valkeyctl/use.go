package valkeyctl

import (
	"cmp"
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

var (
	_ control.CacheUse     = (*Control)(nil)
	_ control.ClientLister = (*timedConn)(nil)
)

// entrySearch bounds the scan for one entry, on a server that nobody reads.
const entrySearch = 200 * time.Millisecond

// lookups tells the key lookups that others make on each server from cachedrill's own.
type lookups struct {
	mu sync.Mutex
	// sent counts our commands that look a key up, by address, and pending those of them that are not yet answered.
	sent, pending map[string]int64
	// first has, by address and run_id, the most that others can have made when the server was first asked.
	first map[[2]string]int64
}

func newLookups() *lookups {
	return &lookups{sent: map[string]int64{}, pending: map[string]int64{}, first: map[[2]string]int64{}}
}

// count notes a command of ours, and returns what to call once it has ended.
func (l *lookups) count(address, command string) (ended func()) {
	switch command {
	case "GET", "PTTL", "TYPE", "GETRANGE", "HLEN", "HVALS", "JSON.GET":
	default:
		return func() {}
	}
	if l == nil {
		return func() {}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[address]++
	l.pending[address]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pending[address]--
	}
}

func (l *lookups) ended(address string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sent[address] - l.pending[address]
}

// byOthers reports whether a server's total has risen by more than our commands can explain. endedBefore is from before it was read.
func (l *lookups) byOthers(address, runID string, total, endedBefore int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, known := l.first[[2]string{address, runID}]
	if !known {
		l.first[[2]string{address, runID}] = total - endedBefore
	}
	return known && total-l.sent[address] > first
}

// InUse implements control.CacheUse.
func (c *Control) InUse(index int, pattern string) (bool, error) {
	s, err := c.shard(index)
	if err != nil {
		return false, err
	}
	address := s.primary().address
	ended := c.nodes.lookups.ended(address)
	fields, err := c.infoLessFootprint(address)
	if unreachable(err) {
		c.markSuspect(address)
		return false, err
	}
	if err == nil && c.nodes.lookups.byOthers(address, fields["run_id"], fields.number("keyspace_hits")+fields.number("keyspace_misses"), ended) {
		return true, nil
	}
	var found bool
	// Either sign will do, so a user who may not use INFO or SCAN still has the other.
	_, _ = c.readers.scan(address, cmp.Or(pattern, "*"), time.Now().Add(entrySearch), func([]string) (bool, error) {
		found = true
		return false, nil
	})
	if found {
		return true, nil
	}
	return false, err
}

// clientName marks cachedrill's connections in CLIENT LIST.
const clientName = "cachedrill"

// Clients implements control.ClientLister. A client that has only pinged is another probe or a health check.
func (c *timedConn) Clients(ctx context.Context) (own string, others []string, err error) {
	defer context.AfterFunc(ctx, c.Close)()
	id, err := c.raw.do("CLIENT", "ID")
	if err != nil {
		return "", nil, err
	}
	list, err := c.raw.do("CLIENT", "LIST", "TYPE", "normal")
	for line := range strings.Lines(strings.Join(list, "")) {
		client := map[string]string{}
		for field := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(field, "=")
			client[name] = value
		}
		host, _, _ := net.SplitHostPort(client["addr"])
		switch command := client["cmd"]; {
		case client["id"] == strings.Join(id, ""):
			own = host
		case client["lib-name"] == clientName, command == "ping", command == "info", command == "client|list":
		default:
			others = append(others, host)
		}
	}
	return own, others, err
}
