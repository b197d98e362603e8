package valkeytarget

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

const (
	markPrefix = "filler-"
	markSize   = 16

	// deleteIfMarked is a script so that the application cannot store an entry between the comparison and the delete.
	deleteIfMarked = `if redis.call('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`
	scanCount      = 1000
	// sweepTimeout is for each round trip. The target's own timeout is a bound under test, and may be far too short.
	sweepTimeout = 5 * time.Second
	maxSweeps    = 10
	// sweepPause is the pause between two sweeps.
	sweepPause = 100 * time.Millisecond
)

func newMark() string { return (markPrefix + rand.Text())[:markSize] }

// UseMark implements target.Filler.
func (t *Target) UseMark(mark string) { t.filler = mark + t.padding[min(len(mark), len(t.padding)):] }

// Mark implements target.Filler.
func (t *Target) Mark() string { return strings.TrimRight(t.filler, pad) }

// fillerFor is a slice of one string, so that a fill allocates nothing. The mark is never cut short.
func (t *Target) fillerFor(id []byte) string { return t.filler[:max(t.sizeOf(id), markSize)] }

// CheckRemoval implements target.Filler. A server that does not answer is for the run to find.
func (t *Target) CheckRemoval() error {
	absent := string(t.key.Append(nil, [][]byte{[]byte(newMark())}))
	address := t.router.node(t.router.ownerOf(absent)).address
	s, err := t.newSweep(address, "")
	if err != nil {
		return nil
	}
	defer s.client.Close()
	build := s.client.B()
	// A key that does not exist matches the empty mark, so the script goes as far as its DEL.
	for _, reply := range s.do(build.Scan().Cursor(0).Count(1).Type("string").Build(), s.read(absent), s.delete(absent)) {
		refusal, refused := valkey.IsValkeyErr(reply.Error())
		if refused && (causeOf(refusal.Error()) == "error NOPERM" || causeOf(refusal.Error()) == "error reply") {
			return fmt.Errorf("the filler could not be removed after the run (%w); allow the user SCAN, GETRANGE, EVAL and DEL, or remove fill", refusal)
		}
	}
	return nil
}

// RemoveFiller implements control.FillerRemover. It sweeps every primary until a sweep finds nothing.
// The first sweep never counts as that one, since fills may still have been on their way.
func (t *Target) RemoveFiller(filler control.Filler) error {
	mark := filler.Mark
	if len(mark) != markSize || !strings.HasPrefix(mark, markPrefix) {
		return fmt.Errorf("%q is not the mark of a run, and could match the application's entries; mend the journal", mark)
	}
	var reached bool
	for sweeps := 1; ; sweeps++ {
		found, recognised, err := t.sweepPrimaries(filler)
		reached = reached || recognised || found > 0
		switch {
		case err != nil:
			return err
		case !reached:
			return fmt.Errorf("%s now leads to another server than the one that was filled; point target.url at that one", t.router.layout.Address())
		case found == 0 && sweeps > 1:
			return nil
		case sweeps == maxSweeps:
			return fmt.Errorf("after %d sweeps there were still %s of filler, or on the move between shards", sweeps, units.Counted(found, "key"))
		}
		time.Sleep(sweepPause)
	}
}

// sweepPrimaries goes on with the other servers when one fails. One server that is recognised vouches for its cluster.
func (t *Target) sweepPrimaries(filler control.Filler) (found int64, recognised bool, err error) {
	if t.router.clustered {
		_ = t.router.layout.Refresh("") // if no node answers, the sweeps say so
	}
	var mu sync.Mutex
	var sweeping sync.WaitGroup
	for _, primary := range t.router.layout.Primaries() {
		sweeping.Go(func() {
			s, failure := t.newSweep(primary.Address, filler.Mark)
			var wasFilled bool
			if failure == nil {
				wasFilled = s.info().mayHaveHad(filler)
				failure = s.run(t.keyPattern())
				s.client.Close()
			}
			mu.Lock()
			defer mu.Unlock()
			if failure != nil {
				err = errors.Join(err, t.router.layout.Explain(primary.Address, failure))
			}
			found, recognised = found+s.found, recognised || wasFilled
		})
	}
	sweeping.Wait()
	return found, recognised, err
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)

// keyPattern matches the name of any id.
func (t *Target) keyPattern() string {
	anyID := newMark()
	return strings.ReplaceAll(globEscaper.Replace(string(t.key.Append(nil, [][]byte{[]byte(anyID)}))), anyID, "*")
}

// sweep goes once through one server's keys, on a connection of its own.
type sweep struct {
	client    valkey.Client
	clustered bool
	mark      string
	// found counts the keys that had the mark, and those that left for another shard before they could be read.
	found int64
}

func (t *Target) newSweep(address, mark string) (sweep, error) {
	client, err := valkey.NewClient(t.router.layout.ClientOption(address))
	return sweep{client: client, clustered: t.router.clustered, mark: mark}, err
}

func (s *sweep) run(pattern string) error {
	// Reading the application's entries should not make them look recently used. An older server refuses, at no cost.
	s.do(s.client.B().ClientNoTouch().On().Build())
	for cursor := uint64(0); ; {
		page, err := s.do(s.client.B().Scan().Cursor(cursor).Match(pattern).Count(scanCount).Type("string").Build())[0].AsScanEntry()
		if err != nil {
			return err
		}
		marked, err := s.each(page.Elements, s.read)
		if err != nil {
			return err
		}
		s.found += int64(len(marked))
		if _, err := s.each(marked, s.delete); err != nil {
			return err
		}
		cursor = page.Cursor
		if cursor == 0 {
			return nil
		}
	}
}

func (s *sweep) read(key string) valkey.Completed {
	return s.client.B().Getrange().Key(key).Start(0).End(markSize - 1).Build()
}

func (s *sweep) delete(key string) valkey.Completed {
	return s.client.B().Eval().Script(deleteIfMarked).Numkeys(1).Key(key).Arg(s.mark).Build()
}

// each sends a command for each key in one round trip, and returns the keys whose reply is the mark.
func (s *sweep) each(keys []string, command func(key string) valkey.Completed) (marked []string, err error) {
	var commands []valkey.Completed
	for _, key := range keys {
		if s.clustered {
			// The server may hold the key for a slot that it is still importing.
			commands = append(commands, s.client.B().Asking().Build())
		}
		commands = append(commands, command(key))
	}
	replies := s.do(commands...)
	for i, key := range keys {
		reply := replies[(i+1)*len(commands)/len(keys)-1]
		err := reply.Error()
		_, _, moved := valkeyctl.Redirect(err, "")
		start, _ := reply.ToString() // any other reply is not the mark
		switch {
		case moved:
			s.found++
		case err != nil && !strings.Contains(err.Error(), "WRONGTYPE"): // which is the application's, since the scan
			return nil, err
		case start == s.mark:
			marked = append(marked, key)
		}
	}
	return marked, nil
}

func (s *sweep) do(commands ...valkey.Completed) []valkey.ValkeyResult {
	ctx, cancel := context.WithTimeout(context.Background(), sweepTimeout)
	defer cancel()
	return s.client.DoMulti(ctx, commands...)
}
