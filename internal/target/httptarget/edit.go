package httptarget

import (
	"cmp"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const contentType = "Content-Type"

// editor turns a write into what a browser or a client would send after changing one field of what fetch gets.
// It is part of the client, so that a restore edits in place too, whichever process sends it.
type editor struct {
	*target.Editor
	key   string
	fetch *route
	// method is the route's own, if it states one.
	method string
	// stated has the headers that the profile gives the write. The editor adds none of those.
	stated target.Headers
	// samePath is set if the route's own path is the one fetched, so that its ETag applies.
	samePath bool
}

// editCall is the write's own request.
func editCall(write target.Write) target.Call {
	call := write.Call
	if write.Edit == nil || write.Edit.Form == "" {
		return call
	}
	call.Method = cmp.Or(call.Method, http.MethodPost)
	call.Headers = withoutHeaders(call.Headers, contentType) // the form says which
	if len(call.Expect) == 0 {
		call.Expect = []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent, http.StatusFound, http.StatusSeeOther}
	}
	return call
}

// withoutHeaders also keeps the target's headers of those names from being sent.
func withoutHeaders(headers map[string]string, names ...string) map[string]string {
	rest := map[string]string{}
	maps.Copy(rest, headers)
	for _, name := range names {
		maps.DeleteFunc(rest, func(other, _ string) bool { return strings.EqualFold(other, name) })
		rest[name] = ""
	}
	return rest
}

// newEditor returns nil for a write that has no edit.
func (h *Client) newEditor(key string, write target.Write, compileStep func(key string, call target.Call) *route) (*editor, error) {
	edit := write.Edit
	if edit == nil {
		return nil, nil
	}
	var problems problem.List
	compiled, err := edit.Compile()
	problems.Add(key+".edit", err)
	_, err = template.Compile(edit.From, template.URLPath, h.config.WithCaptured(h.config.Scope(h.inputs, true), h.captured))
	problems.Add(key+".edit.from", err)
	switch {
	case write.Does() != target.Update:
		problems.Addf(key+".edit", "only an update can edit in place; remove this key, or the effect")
	case edit.Form != "" && write.Body != "":
		problems.Addf(key+".body", "the form makes the body; put any further fields under form")
	case edit.JSON != "" && len(write.Form) > 0:
		problems.Addf(key+".form", "the document makes the body; put any further fields in body, as a JSON object")
	case edit.JSON != "" && write.Body != "" && !strings.HasPrefix(strings.TrimSpace(write.Body), "{"):
		problems.Addf(key+".body", "beside edit it holds further fields to set; write a JSON object, or remove it")
	}
	if problems.Err() != nil {
		return nil, problems.Err()
	}
	from := cmp.Or(edit.From, write.Path)
	fetch := target.Call{URL: write.URL, TLS: write.TLS, HTTP2: write.HTTP2, Session: write.Session, Path: from}
	// Servers alter the ETag of what they compress.
	fetch.Headers = withoutHeaders(write.Headers, contentType, "If-Match", acceptEncoding)
	withoutQuery := func(path string) string { return strings.SplitN(path, "?", 2)[0] }
	e := &editor{
		Editor: compiled, key: key + ".edit", fetch: compileStep(key+".edit", fetch), method: strings.ToUpper(write.Method), samePath: withoutQuery(from) == withoutQuery(write.Path),
		stated: target.Headers{}.With("", h.config.Headers).With("", write.Headers),
	}
	if write.Body != "" && !e.stated.Names(contentType) {
		e.stated = e.stated.With("", map[string]string{contentType: "application/json"})
	}
	return e, nil
}

// apply returns the request to send, given the reply that was fetched from path. It leaves what the field held in reply.Value.
// If there is nothing to send it returns nil, and reply says why.
func (e *editor) apply(request *target.Request, path string, fetched target.Raw, reply *target.Reply) *target.Request {
	next := *request
	var held string
	var err error
	switch cached := fetched.CacheHeader(); {
	case cached != "":
		err = problem.At("from", "what is to be edited came from a cache, by %s, and sending it back could undo newer changes; fetch it from a path that no cache serves", cached)
	case e.Form != "":
		held, err = e.submitForm(&next, path, fetched)
	default:
		held, err = e.putDocument(&next, fetched)
	}
	if err != nil {
		reply.Fate, reply.Cause, reply.Err, reply.Unsent = results.Failed, "nothing to edit", problem.Under(e.key, err), true
		reply.SetClass(target.Refused)
		return nil
	}
	reply.Value = append(reply.Value[:0], held...)
	return &next
}

func (e *editor) addHeader(request *target.Request, name, value string) {
	if !e.stated.Names(name) {
		request.Condition += name + ": " + value + "\r\n"
	}
}

func (e *editor) putDocument(next *target.Request, fetched target.Raw) (held string, err error) {
	next.Body, held, err = e.ChangeJSON(fetched, next)
	kind := fetched.Header.Get(contentType)
	if bodySyntax(kind) != template.JSON {
		kind = "application/json"
	}
	e.addHeader(next, contentType, kind)
	// If-Match compares strongly, so a weak ETag would never match.
	if tag := fetched.Header.Get("ETag"); tag != "" && e.samePath && !strings.HasPrefix(tag, "W/") {
		e.addHeader(next, "If-Match", tag)
	}
	return held, err
}

func (e *editor) submitForm(next *target.Request, path string, fetched target.Raw) (held string, err error) {
	form, held, err := e.ChangeForm(fetched, next)
	if err != nil {
		return "", err
	}
	for _, entry := range form.Entries {
		if entry.Type == "hidden" && tokenName.MatchString(entry.Name) && isSecretValue("", entry.Value) {
			e.fetch.client.secrets.keep(entry.Value)
		}
	}
	at := e.addressOf(next, path)
	action := at
	if form.Action != "" {
		action, err = resolveLink(at, form.Base)
		if err == nil {
			action, err = resolveLink(action, form.Action)
		}
	}
	// Only the path is used, so a scheme that a proxy has hidden from the service does no harm.
	if err != nil || action.Opaque != "" || !strings.EqualFold(action.Hostname(), at.Hostname()) || action.Port() != "" && action.Port() != cmp.Or(at.Port(), defaultPorts[action.Scheme]) {
		return "", problem.At("form", "its action leads away from %s; give the route that server as its url or its Host header, or select another form", at.Host)
	}
	next.Method = cmp.Or(e.method, form.Method)
	body, kind := form.Encode(next.Method)
	if next.Method == http.MethodGet {
		action.RawQuery, body = string(body), []byte{}
	} else {
		next.Condition += contentType + ": " + kind + "\r\n"
		e.addHeader(next, "Origin", at.Scheme+"://"+withoutDefaultPort(at))
	}
	e.addHeader(next, "Referer", at.String())
	next.Path, next.Query, next.Body = []byte(action.RequestURI()), nil, body
	return held, nil
}

var tokenName = regexp.MustCompile(`(?i)token|csrf|xsrf|nonce|form_key|sesskey`)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// addressOf is a path's address as a browser would show it.
func (e *editor) addressOf(request *target.Request, path string) *url.URL {
	at, err := url.ParseRequestURI(path)
	if err != nil {
		at = &url.URL{Path: "/"}
	}
	var sent rendered
	e.fetch.render(&sent, request, nil)
	_, _, headers := sent.head()
	for line := range strings.Lines(headers) {
		if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(name, "Host") {
			at.Host = strings.TrimSpace(value)
		}
	}
	at.Scheme = "http"
	if e.fetch.origin.secure {
		at.Scheme = "https"
	}
	return at
}

// Rehearse implements target.Rehearser. Of the steps before the write it sends only those that change nothing.
func (h *Client) Rehearse(request *target.Request, reply *target.Reply) target.Rehearsal {
	r := h.routeOf(request)
	var prepared *target.Request
	if unsafe := slices.IndexFunc(r.before, func(s *step) bool { return !isSafe(s.route.method) }); unsafe < 0 {
		prepared = h.prepareWrite(request, reply)
	} else {
		partial := &route{key: r.key, before: r.before[:unsafe], editor: r.editor, fetch: r.fetch}
		h.visitorOf(r, request).try(partial, request, reply, func(_ *errand, ready *target.Request) { prepared = ready })
		if prepared == nil {
			return target.Rehearsal{Skipped: true}
		}
	}
	if prepared == nil {
		return target.Rehearsal{}
	}
	preview := h.Preview(prepared)
	rehearsal := target.Rehearsal{Method: cmp.Or(prepared.Method, preview.Method), Path: preview.Path, Held: string(reply.Value), Sent: sentFields(prepared)}
	if prepared.Method == http.MethodGet {
		rehearsal.Path, _, _ = strings.Cut(rehearsal.Path, "?") // that has the form's tokens
	}
	if r.editor.JSON != "" && r.editor.Regex == "" {
		rehearsal.HeldJSON = rehearsal.Held
		if held := gjson.Parse(rehearsal.Held); held.Type == gjson.String {
			rehearsal.Held = held.Str
		}
	}
	return rehearsal
}

// sentFields names those of an edit, in order and once each.
func sentFields(edit *target.Request) (names []string) {
	add := func(name string) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	fields := string(edit.Body)
	switch _, parameters, _ := mime.ParseMediaType(sentHeader(edit.Condition, contentType)); {
	case edit.Method == "":
		for name := range gjson.Parse(fields).ForEach {
			add(name.String())
		}
		return names
	case parameters["boundary"] != "":
		parts := multipart.NewReader(strings.NewReader(fields), parameters["boundary"])
		for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
			add(part.FormName())
		}
		return names
	case edit.Method == http.MethodGet:
		_, fields, _ = strings.Cut(string(edit.Path), "?")
	}
	for field := range strings.SplitSeq(fields, "&") {
		name, _, _ := strings.Cut(field, "=")
		name, _ = url.QueryUnescape(name) // cachedrill escaped it
		add(name)
	}
	return names
}
