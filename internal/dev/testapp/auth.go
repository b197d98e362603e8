package testapp

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// LoginScript is a shell script that prints a token: the API key and the time of issue.
func (a *App) LoginScript() string { return "#!/bin/sh\necho " + a.apiKey + ".$(date +%s)\n" }

// APIKey is the part that all tokens share.
func (a *App) APIKey() string { return a.apiKey }

func (a *App) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		stamp, known := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "+a.apiKey+".")
		issued, err := strconv.ParseInt(stamp, 10, 64)
		if !known || err != nil || time.Since(time.Unix(issued, 0)) > TokenLifetime {
			http.Error(w, "the token is missing or has expired", http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}
