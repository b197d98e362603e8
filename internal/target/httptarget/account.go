package httptarget

import (
	"cmp"
	"fmt"
	"hash/crc64"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	maxAccounts = 1000
	// minLoginGap spaces out logins that succeed, as when a service ends a user's other sessions with each.
	minLoginGap = 250 * time.Millisecond
	// A login that was refused, or did not help, is tried again after 2s, 10s, 50s and so on. A service may lock an account after five.
	firstRefusalPause, maxRefusalPause = 2 * time.Second, 10 * time.Minute
	// A login that met an outage counts against no account.
	outagePause = 500 * time.Millisecond
)

const (
	causeLapsed = "login lapsed"
	causeLogin  = "login failed"
)

// account is a session of the profile: how to log in, and how that has gone.
type account struct {
	client *Client
	key    string
	steps  []*step
	lapsed target.Tester
	// writer and readers are logged in apart, unless the session holds data of its own.
	writer, readers *visitor

	mu sync.Mutex
	// busy is the end of the login that is under way, if any.
	busy clock.Event
	// worked is set once a login has succeeded. If the first is refused, the password is wrong, and no other is tried.
	worked bool
	// failure is why the latest login failed, and refused says that it was no outage.
	failure error
	refused bool
	retry   pause
	// spentOnRestore is set once a restore has been let past a pause, until a login helps again.
	spentOnRestore bool
}

// visitor is one client that uses an account.
type visitor struct {
	*account
	isWriter bool
	// current is nil until the first login.
	current atomic.Pointer[login]
	// accepted has the requests that have been let in, by route and key.
	accepted sumSet
	// doubts has the kinds of request that a new login did not help. The account's mutex guards it.
	doubts map[requestKind]*pause
	turns  turns
}

// requestKind sets apart the keys that a route once served: when those are refused too, the reason is likely new.
type requestKind struct {
	route       *route
	wasAccepted bool
}

// pause is a wait that grows each time.
type pause struct {
	until, length time.Duration
	// after is the login that led to it.
	after *login
}

func (p *pause) lengthen(now time.Duration) {
	const growth = 5
	p.length = min(max(growth*p.length, firstRefusalPause), maxRefusalPause)
	p.until = now + p.length
}

func (h *Client) newAccount(key string, config target.Session) *account {
	a := &account{client: h, key: key}
	newVisitor := func(isWriter bool) *visitor {
		v := &visitor{account: a, isWriter: isWriter, doubts: map[requestKind]*pause{}}
		if len(config.Login) == 0 {
			v.current.Store(a.newLogin())
		}
		return v
	}
	a.writer, a.readers = newVisitor(true), newVisitor(false)
	return a
}

func (h *Client) compileAccounts() error {
	if len(h.config.Sessions) > maxAccounts {
		return problem.At("sessions", "%d sessions are over the limit; use at most %d", len(h.config.Sessions), maxAccounts)
	}
	var problems problem.List
	h.accounts = map[string]*account{}
	for _, name := range h.config.SessionNames() {
		config := h.config.Sessions[name]
		a := h.newAccount("sessions."+name, config)
		h.accounts[name] = a
		var err error
		a.steps, err = h.newSteps(a.key+".login", config.Login, nil, role{logsIn: true})
		problems.Add("", err)
		known := target.CapturedBy(config.Login)
		_, err = target.Headers{}.With("headers", config.Headers).Compile(h.config.WithCaptured(h.config.Scope(h.inputs, false), known), h.config.HTTP2)
		problems.Add(a.key, err)
		if config.Lapsed != nil {
			a.lapsed, err = config.Lapsed.Tester()
			problems.Add(a.key+".lapsed", err)
		}
		if config.Lapsed != nil && len(config.Login) == 0 {
			problems.Addf(a.key+".lapsed", "the session has no login to renew; add login, or remove this key")
		}
		if h.holdsOwnData(name) {
			a.readers = a.writer
		}
	}
	return problems.Err()
}

// holdsOwnData reports whether a write changes what only the session's own client sees, such as a cart.
func (h *Client) holdsOwnData(session string) bool {
	ofPersona := false
	for _, persona := range h.inputs.Personas {
		ofPersona = ofPersona || persona.Session == session
	}
	for _, write := range h.config.Writes {
		if write.PerPersona != nil && *write.PerPersona && (ofPersona || write.Session == session) {
			return true
		}
	}
	return false
}

// compileReadBacks needs the routes compiled, and valid.
func (h *Client) compileReadBacks() {
	for _, name := range h.config.WriteNames() {
		write := h.config.Writes[name]
		for _, r := range h.reads {
			r.isTruth = r.isTruth || r.key == "reads."+write.RestoreFrom || r.key == "reads."+write.StoredIn
			if write.Session == "" || write.Session == r.call.Session || r.readBacks[write.Session] != nil {
				continue
			}
			call := r.call
			call.Session = write.Session
			// A route that needs what its own session captured stays in that.
			if inSession, err := h.newRoute(r.key, call, role{}); err == nil {
				inSession.extractor, r.readBacks[write.Session] = r.extractor, inSession
			}
		}
	}
}

// visitorOf is nil for a request outside any session.
func (h *Client) visitorOf(r *route, request *target.Request) *visitor {
	a := r.heads[request.Persona].account
	if a == nil && request.ReadsBack > 0 {
		a = h.writes[request.ReadsBack-1].heads[request.Persona].account
	}
	switch {
	case a == nil:
		return nil
	case request.Write, request.Purge, request.AsWriter, r.isTruth:
		return a.writer
	}
	return a.readers
}

func (v *visitor) newErrand(l *login) *errand {
	return &errand{client: v.client, login: l, captured: slices.Clone(l.captured)}
}

// do sends a request in the session, and once more if it met a lapsed login and a new one could be had.
func (v *visitor) do(r *route, request *target.Request, reply *target.Reply, raw *capture) {
	v.try(r, request, reply, func(e *errand, prepared *target.Request) { e.send(r, nil, prepared, reply, raw) })
}

// try prepares a request, and leaves the last part to finish.
func (v *visitor) try(r *route, request *target.Request, reply *target.Reply, finish func(*errand, *target.Request)) {
	now := v.client.inputs.Clock.Now
	began, sum := now(), sumOf(r.key, request.ID, request.Path)
	kind := requestKind{r, v.accepted.has(sum)}
	once := func(l *login, tentative bool) *errand {
		e, setup := &errand{}, time.Duration(0)
		send := func() {
			e = v.newErrand(l)
			e.tentative = tentative
			prepared := e.prepare(r, request, reply)
			setup = now() - began
			if len(r.before) > 0 || r.editor != nil {
				l.private.Store(new(e.privateValues()))
			}
			if prepared != nil {
				finish(e, prepared)
			}
		}
		switch {
		case len(r.before) == 0 && r.editor == nil:
			send()
		case request.Restores:
			v.turns.take(v.client.inputs.Clock, clock.Forever, reply, send)
		default:
			v.turns.take(v.client.inputs.Clock, v.client.config.Timeout, reply, send)
		}
		reply.Setup = setup
		if reply.Fate == results.Answered {
			v.accepted.add(sum)
		}
		return e
	}

	l, err := v.awaitLogin(kind, request.Restores)
	if l == nil {
		v.blame(err, reply)
		reply.Setup = now() - began
		return
	}
	first := once(l, len(v.steps) > 0)
	if !first.lapsed {
		return
	}
	// A server that fails may have acted all the same.
	again := !first.mayHaveActed && (reply.Unsent || reply.Class() == target.Unauthorised || !request.Write && !request.Purge)
	next := l
	err = nil
	if v.current.Load() != l || !v.doubted(kind, request.Restores) && v.confirmsLapse(r, l, request) {
		next, err = v.renew(l, kind, request.Restores)
	}
	switch {
	case next == l || !again:
		v.client.showHeld(first.held)
		if err != nil && again {
			v.blame(err, reply)
			reply.Setup = now() - began
		}
	case once(next, false).lapsed:
		v.doubt(kind, next)
	case reply.Fate == results.Answered:
		v.trust(kind)
	}
}

// awaitLogin returns nil, with the reason, if there has never been one. A request does not set out on a login that is known to have lapsed.
func (v *visitor) awaitLogin(kind requestKind, restores bool) (*login, error) {
	l := v.current.Load()
	if l != nil && !l.renewing.Load() {
		return l, nil
	}
	return v.renew(l, kind, restores)
}

// blame says that the request has no login. While cachedrill holds back for the account's sake, that is no failure of the target's.
func (v *visitor) blame(err error, reply *target.Reply) {
	v.mu.Lock()
	defer v.mu.Unlock()
	reply.Reset()
	reply.Fate, reply.Cause, reply.Err, reply.Unsent = results.Failed, causeLogin, err, true
	if v.refused {
		reply.Fate = results.Lost
		reply.SetClass(target.Unauthorised)
	}
}

// confirmsLapse sends a refused read once more. If that is let in, the refusal was a passing one and counts as such: a
// new login would hide it, and a firewall that refuses one read in a hundred would cause a storm of logins.
func (v *visitor) confirmsLapse(r *route, l *login, request *target.Request) bool {
	if request.Write || request.Purge || l.confirmed.Load() {
		return true
	}
	e := v.newErrand(l)
	e.tentative = true
	e.send(r, nil, request, &target.Reply{}, nil)
	return e.lapsed
}

func (v *visitor) doubted(kind requestKind, restores bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.waits(v.doubts[kind]) && (!restores || v.spentOnRestore)
}

// waits needs the mutex.
func (v *visitor) waits(p *pause) bool { return p != nil && v.client.inputs.Clock.Now() < p.until }

// doubt notes that a request was refused even with a new login, so that its refusal is genuine.
func (v *visitor) doubt(kind requestKind, l *login) {
	v.mu.Lock()
	defer v.mu.Unlock()
	p := cmp.Or(v.doubts[kind], &pause{})
	if p.after != l {
		p.after = l
		p.lengthen(v.client.inputs.Clock.Now())
	}
	v.doubts[kind] = p
}

func (v *visitor) trust(kind requestKind) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.doubts, kind)
	v.spentOnRestore = false
}

// renew replaces the login old, which is nil at first. All who ask meanwhile wait for that one login.
// It returns old if there is no other to be had, and then why the latest login failed, if it did.
func (v *visitor) renew(old *login, kind requestKind, restores bool) (*login, error) {
	v.mu.Lock()
	for v.busy != nil {
		busy := v.busy
		v.mu.Unlock()
		busy.Wait(clock.Forever) // each of its requests has a timeout
		v.mu.Lock()
	}
	defer v.mu.Unlock()
	if current := v.current.Load(); current != old {
		return current, nil
	}
	if v.refused && !v.worked {
		return old, v.failure
	}
	if v.waits(&v.retry) || v.waits(v.doubts[kind]) {
		// Putting the data back is worth one more try.
		if !restores || v.spentOnRestore || v.failure != nil && !v.refused {
			return old, v.failure
		}
		v.spentOnRestore = true
	}

	v.busy = v.client.inputs.Clock.NewEvent()
	v.mu.Unlock()
	next, failed := v.replace(old)
	v.mu.Lock()
	v.busy.Fire()
	v.busy = nil
	v.note(failed)
	return cmp.Or(next, old), v.failure
}

// replace logs in, and has the requests that come meanwhile wait.
func (v *visitor) replace(old *login) (*login, loginFailure) {
	if old != nil {
		old.confirmed.Store(true)
		old.renewing.Store(true)
		defer old.renewing.Store(false)
		v.client.inputs.Clock.Sleep(old.made + minLoginGap - v.client.inputs.Clock.Now())
	}
	next, failed := v.logIn()
	if next != nil {
		v.current.Store(next)
	}
	return next, failed
}

// note sets the time of the next login by how the latest went. It needs the mutex.
func (a *account) note(failed loginFailure) {
	now := a.client.inputs.Clock.Now()
	a.failure, a.refused = failed.err, failed.refused
	switch {
	case failed.err == nil:
		a.worked, a.retry = true, pause{}
	case failed.refused:
		a.retry.lengthen(now)
		if warn := a.client.inputs.Warn; warn != nil && a.worked {
			warn(fmt.Sprintf("warning: the login cannot be renewed, and is tried again in %s: target.%v", a.retry.length, failed.err))
		}
	default:
		a.retry.until = now + max(outagePause, min(failed.retryAfter, maxRefusalPause))
	}
}

// TryPreparing implements target.Preparer.
func (h *Client) TryPreparing(request *target.Request) (conclusive bool, err error) {
	r := h.routeOf(request)
	v := h.visitorOf(r, request)
	if v == nil {
		if len(r.captured) > 0 {
			return true, r.uncaptured(0, &target.Reply{})
		}
		return true, nil
	}
	l, err := v.awaitLogin(requestKind{}, false)
	if l == nil {
		return true, err
	}
	e := v.newErrand(l)
	for _, s := range r.before {
		if !isSafe(s.route.method) {
			break
		}
		var reply target.Reply
		_, ok := e.take(s, stepRequest(request), &reply)
		switch {
		case ok:
		case reply.NotFound() && request.Absent:
			return true, nil
		default:
			return reply.Unsent, e.mistake
		}
	}
	return true, nil
}

// sumSet remembers the latest of many sums, without a lock.
type sumSet [1024]atomic.Uint64

func (s *sumSet) has(sum uint64) bool { return s[sum%uint64(len(s))].Load() == sum }

func (s *sumSet) add(sum uint64) { s[sum%uint64(len(s))].Store(sum) }

func sumOf(first string, rest ...[]byte) uint64 {
	sum := crc64.Update(1, addressTable, []byte(first))
	for _, part := range rest {
		sum = crc64.Update(sum, addressTable, part)
	}
	return sum
}
