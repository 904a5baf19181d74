package daemon

import (
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/dashboard"
	"github.com/sooner-llm/sooner/internal/openaienv"
	"github.com/sooner-llm/sooner/internal/wire"
)

// requireToken guards the TCP listener, which any local user or web page can reach. A caller without
// the token may still use the provider's API, as a guest with a key of their own.
func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		shown, wrong := takeToken(req.Header, token)
		switch path := req.URL.Path; {
		case shown:
			next.ServeHTTP(w, req)
		case path == "/healthz" || path == "/readyz" || !wrong && strings.HasPrefix(path, "/v1/") && !fromBrowser(req):
			next.ServeHTTP(w, req.WithContext(access.AsGuest(req.Context())))
		case path == dashboard.Path: // the page holds no data, and asks for the token
			dashboard.Challenge(w)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeErrorIn(wire.ErrorsFor(path, req.Header), w, http.StatusUnauthorized,
				errors.New("over TCP this needs the daemon's token: send it as the API key, or in Sooner-Token"))
		}
	})
}

// ignoreToken serves the socket, where no token is needed but a client may send one.
func ignoreToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		takeToken(req.Header, token)
		next.ServeHTTP(w, req)
	})
}

// takeToken removes the token from the headers, so that it never goes upstream. It also reports
// something meant as a token that is not this daemon's.
func takeToken(header http.Header, token string) (shown, wrong bool) {
	for _, name := range [...]string{"Sooner-Token", "Authorization", "Api-Key", "X-Api-Key"} {
		values := header[name]
		if len(values) == 0 || values[0] == "" {
			continue
		}
		switch offered := values[0][strings.LastIndexByte(values[0], ' ')+1:]; { // after any "Bearer"
		case subtle.ConstantTimeCompare([]byte(offered), []byte(token)) == 1:
			shown = true
			delete(header, name)
		case name == "Sooner-Token" || strings.HasPrefix(offered, openaienv.TokenPrefix):
			wrong = true
			delete(header, name)
		}
	}
	return shown, wrong
}

// fromBrowser spots a page's request. Node's fetch sends Sec-Fetch-Mode too, but neither of these.
func fromBrowser(req *http.Request) bool {
	return req.Header["Origin"] != nil || req.Header["Sec-Fetch-Site"] != nil
}
