package writes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// rehearse fetches what the route would edit, so that a key which cannot be edited is found before the load.
// It returns what the field holds, or nil if that cannot be known without a write.
func (k *Key) rehearse(c *setupClient, via *route) (held *value, err error) {
	request := k.writeRequest(via, value{})
	var reply target.Reply
	var rehearsal target.Rehearsal
	c.withRetry(func() bool {
		if last, givenUp := c.givenUp(false); givenUp {
			reply = target.Reply{Fate: results.Failed, Cause: last}
			return true
		}
		c.awaitSlot()
		rehearsal = c.system.Target.(target.Rehearser).Rehearse(request, &reply)
		c.adapt(false, &reply, 0)
		return !isTransient(&reply) || rehearsal.Skipped
	})
	switch {
	case rehearsal.Skipped:
		return nil, nil
	case reply.Fate != results.Answered:
		return nil, k.rehearsalError(via, &reply)
	case k == via.keys[0]:
		via.rehearsal = rehearsal
	}
	// Copies, since a part of the page would keep all of it in memory.
	text := strings.Clone(rehearsal.Held)
	if rehearsal.HeldJSON != "" {
		return &value{text, strings.Clone(rehearsal.HeldJSON)}, nil
	}
	return new(quoted(text)), nil
}

// rehearsalError blames the key that the target's client has named, which may be that of a login.
func (k *Key) rehearsalError(via *route, reply *target.Reply) error {
	mistakes := problem.All(reply.Err)
	if len(mistakes) == 0 || mistakes[0].Key == "" {
		return problem.At("target.writes."+via.name+".edit", "what is to be edited cannot be fetched for %q: %s; check the route's path or from, and its session", k.ID, k.keys.forReport(reply.Problem()))
	}
	return problem.At("target."+strings.TrimPrefix(mistakes[0].Key, "target."), "for %q, %s", k.ID, k.keys.profile.Secrets().Redact(mistakes[0].Message))
}

// checkHeld refuses an edit of anything but the value that the source shows, since a restore could not be read back.
// Without its regex, an edit would replace a whole article with a number.
func (k *Key) checkHeld(o *original, via *route, held value) error {
	_, same := forms.Shows(held.text, o.text)
	_, reversed := forms.Shows(o.text, held.text)
	// Blanks and line breaks do not survive in a page's text.
	if same || reversed || held.isBlank() && o.isBlank() || slices.Equal(strings.Fields(held.text), strings.Fields(o.text)) ||
		held.isComposite() && sameJSON(gjson.Parse(held.json), gjson.Parse(o.text)) {
		return nil
	}
	quote := func(text string) string { return shorten(k.keys.forReport(text), 60) }
	return problem.At("target.writes."+via.name+".edit", "for %q this would replace %q, but the key's original is %q; make both name the same thing, as with the same regex",
		k.ID, quote(held.text), quote(o.text))
}

// editBody stands for the body of an edit. That has only the fields which the profile adds to what is fetched, and so does a repair.
func editBody(edit *target.Edit, own []byte) body {
	if edit.Form != "" {
		return body{text: own, syntax: template.Form}
	}
	return body{text: own, syntax: template.JSON}
}

// describeEdit names the other fields and does not show them, since some hold tokens.
func (ks *Keys) describeEdit(r *route, v value) string {
	const maxNamed = 20
	others := slices.DeleteFunc(slices.Clone(r.rehearsal.Sent), func(name string) bool { return name == r.Edit.Target() })
	if len(others) > maxNamed {
		others = append(others[:maxNamed], fmt.Sprint(len(others)-maxNamed, " more"))
	}
	sent := v.text
	if r.Edit.JSON != "" && r.Edit.Regex == "" && v.json != "" {
		sent = v.json
	}
	change := r.Edit.Target() + "=" + shorten(ks.forReport(sent), 100)
	if r.Edit.Regex != "" {
		change = fmt.Sprintf("%q at the regex in %s", shorten(ks.forReport(sent), 100), r.Edit.Target())
	}
	if r.rehearsal.Method == "" {
		return change + ", and the rest as fetched"
	}
	text := fmt.Sprintf("%s %s with %s", r.rehearsal.Method, ks.forReport(r.rehearsal.Path), change)
	if len(others) > 0 {
		text += ", and as fetched: " + ks.profile.Secrets().Redact(strings.Join(others, ", "))
	}
	return text
}
