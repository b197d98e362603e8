package profile

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
)

// credentialsIn tells the secrets package what kind of text each of the values at a profile path is.
func credentialsIn(path, values []string) []secrets.Found {
	block, key, name := placeOf(path)
	if block == "chaos" && slices.Contains([]string{"run", "undo", "check"}, key) || block == "target" && key == "command" {
		return secrets.InCommand(values)
	}
	found := make([]secrets.Found, len(values))
	for i, value := range values {
		switch {
		case key == "headers":
			found[i] = secrets.InHeader(name, value)
		case key == "query" && block == "workloads":
			found[i] = secrets.InField(name, value)
		case key == "password":
			found[i] = secrets.InField(key, value)
		case slices.Contains(requestKeys, key):
			found[i] = secrets.InText(value)
		default:
			// In a selector, a query or a pattern, session="checkout" picks something out.
			found[i] = secrets.InAddress(value)
		}
	}
	return found
}

// requestKeys hold an address, or a part of a request.
var requestKeys = []string{"url", "path", "body", "primary", "replica", "others", "scrape", "prometheus", "toxiproxy", "through"}

// placeOf returns a path's top-level block and its last key. Under headers and query, name is the user's word below that key.
func placeOf(path []string) (block, key, name string) {
	// An override may name one item of a list by its index.
	if len(path) > 1 && strings.Trim(path[len(path)-1], "0123456789") == "" {
		path = path[:len(path)-1]
	}
	last := len(path) - 1
	switch {
	case last < 0:
		return "", "", ""
	case last > 1 && (path[last-1] == "headers" || path[last-1] == "query" && path[0] == "workloads"):
		return path[0], path[last-1], path[last]
	}
	return path[0], path[last], ""
}

// keepTyped makes secrets of the credentials among values, so that no message or echo shows them.
func (p *Profile) keepTyped(path, values []string) {
	for i, found := range credentialsIn(path, values) {
		for _, credential := range found.Typed() {
			p.Secrets().Add(credential)
			p.typed = append(p.typed, credential)
		}
		if strings.Contains(values[i], "@") {
			p.Secrets().AddLogin(p.expanded(values[i]))
		}
	}
}

// SecretColumns names the key file's columns that hold credentials: those that are named like one, and those that
// a header, a path or a body puts in the place of one. The column of ids is never among them, since ids name the keys.
func (p *Profile) SecretColumns() []string {
	if p.columns == nil {
		return nil
	}
	placed := map[string]bool{}
	p.document.Walk(func(path, values []string) {
		for _, found := range credentialsIn(path, values) {
			for _, name := range found.Placeholders() {
				placed[strings.ToLower(name)] = true
			}
		}
	})
	return slices.DeleteFunc(slices.Clone(p.columns.Columns()), func(column string) bool {
		holdsIDs := strings.EqualFold(column, "id") || p.catalog != nil && column == p.catalog.IDColumn()
		return holdsIDs || !secrets.NamesCredential(column) && !placed[strings.ToLower(column)]
	})
}

// keepSecretsInFiles makes secrets of the credentials in the key file and in the paths of replayed logs.
func (p *Profile) keepSecretsInFiles() error {
	if p.replays() {
		p.Secrets().AddTokensInKeys()
	}
	for _, name := range p.SecretColumns() {
		column := slices.Index(p.catalog.Columns(), name)
		p.Secrets().AddColumn(name, int(p.catalog.Len()), func(dst []byte, row int) []byte {
			return p.catalog.AppendColumn(dst, int64(row)+1, column)
		})
	}
	return nil
}
