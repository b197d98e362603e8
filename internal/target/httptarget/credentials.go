package httptarget

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
)

// A header that says who the client is goes to readers and the writer alike if the whole target has it. A service may
// lead that client past its caches, always or after each write, and the readers would then see no stale copy.

var (
	// clientHeader matches the names of headers that name a client without being a secret, such as X-Forwarded-User.
	clientHeader = regexp.MustCompile(`(?i)(^|-)(user(-?(id|name))?|(client|consumer)-?id)$`)
	tokenValue   = regexp.MustCompile(`(?i)\$\{token\}|^bearer `)
)

// inheritedCredentials names, in lower case, the headers among all that say who the client is, apart from those in own.
func inheritedCredentials(own, all target.Headers) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		value := all.Value(name)
		return value == "" || own.Names(name) || !secrets.NamesCredential(name) && !clientHeader.MatchString(name) && !tokenValue.MatchString(value)
	})
}

// optionalCredentials names the inherited headers without which the route shows the same value.
func (r *route) optionalCredentials() []string {
	names := r.optional.Load()
	if names == nil {
		return nil
	}
	return *names
}

func (r *route) setOptional(names []string) {
	r.optional.Store(&names)
	if r.link > 0 {
		r.client.reads[r.link].optional.Store(&names)
	}
}

// removeHeader takes the named header's line out of a request whose lines all have their end.
func removeHeader(request []byte, name string) []byte {
	from := 0
	for line := range bytes.Lines(request) {
		found, _, _ := bytes.Cut(line, []byte(":"))
		if strings.EqualFold(string(found), name) {
			return slices.Delete(request, from, from+len(line))
		}
		from += len(line)
	}
	return request
}

// SetApart implements target.Separator.
func (h *Client) SetApart(read, write *target.Request) target.Likeness {
	readRoute, writeRoute := h.reads[read.Route], h.writes[write.Route]
	reader, writer := &readRoute.heads[read.Persona], &writeRoute.heads[write.Persona]
	var personal []string
	// A session's jar would take in the cookies of a read without the credentials.
	if reader.account == nil {
		personal = h.findOptional(read)
	}
	// A session without a login still sends the profile's headers as who it is.
	logsIn := func(a *account) bool { return a != nil && len(a.steps) > 0 }
	shared := slices.DeleteFunc(slices.Clone(reader.credentials), func(name string) bool {
		return logsIn(reader.account) || logsIn(writer.account) || !slices.Contains(writer.credentials, name) || slices.Contains(readRoute.optionalCredentials(), name)
	})
	certified := h.config.TLS != nil && h.config.TLS.Cert != "" && readRoute.call.TLS == nil && writeRoute.call.TLS == nil
	switch {
	case slices.ContainsFunc(shared, func(name string) bool { return name == "cookie" || slices.Contains(personal, name) }):
		return target.SameLogin
	case len(shared) > 0, certified, logsIn(reader.account) && reader.account == writer.account, writer.ownAgent != "" && writer.ownAgent == reader.agent:
		return target.SameKey
	}
	return target.Apart
}

// findOptional reads without each inherited credential in turn, since one may be a gate and another a login.
// It returns those without which the read is answered, but may be about other data.
func (h *Client) findOptional(read *target.Request) (personal []string) {
	r := h.reads[read.Route]
	optional := r.optionalCredentials()
	untried := slices.DeleteFunc(slices.Clone(r.heads[read.Persona].credentials), func(name string) bool { return slices.Contains(optional, name) })
	if len(untried) == 0 {
		return nil
	}
	with, anonymous := h.tryRead(read), *read
	anonymous.Variant = 1
	for _, name := range untried {
		r.setOptional(append(slices.Clone(optional), name))
		without := h.tryRead(&anonymous)
		// Everyone's cart is empty at first, so a zero does not show that the data is shared.
		if with.HasValue && without.HasValue && bytes.Equal(with.Value, without.Value) && len(bytes.Trim(with.Value, "0.,[]{} ")) > 0 {
			optional = r.optionalCredentials()
		} else if without.HasValue {
			personal = append(personal, name)
		}
	}
	r.setOptional(optional)
	return personal
}

// tryRead is for a read whose refusal is an answer, and no failure to show.
func (h *Client) tryRead(read *target.Request) (reply target.Reply) {
	send := func(request *target.Request, reply *target.Reply) {
		h.send(h.reads[request.Route], &attempt{request: request, tentative: true}, reply, nil)
	}
	if h.follows(read) {
		h.follow(read, &reply, send)
	} else {
		send(read, &reply)
	}
	return reply
}
