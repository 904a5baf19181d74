// Package dashboard is the built-in web page, and a bridge that lets a browser reach it.
//
// The page holds no data. It reads the admin API with a token that it keeps for the life of its tab and
// sends as a header. A cookie would go to every other port of the host, and with other sites' requests.
package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
)

// Path is where the page is served.
const Path = "/sooner/"

//go:embed page
var files embed.FS

// page is one document, and a policy that lets it run its own script and style and nothing else.
var page = sync.OnceValues(func() (document, policy string) {
	read := func(names ...string) (text string) {
		for _, name := range names {
			data, _ := files.ReadFile("page/" + name) // embedded
			text += string(data)
		}
		return strings.ReplaceAll(text, "\r\n", "\n") // as a browser does before it hashes
	}
	allow := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	style, script := read("style.css"), read("words.js", "parts.js", "charts.js", "figures.js", "decisions.js", "app.js")
	return strings.NewReplacer("/* style */", style, "/* script */", script).Replace(read("index.html")),
		"default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
			"require-trusted-types-for 'script'; style-src " + allow(style) + "; script-src " + allow(script)
})

// Page serves the page.
func Page(w http.ResponseWriter, _ *http.Request) { write(w, http.StatusOK) }

// Challenge refuses a request that has no token. A browser still shows the page, which asks for one.
func Challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	write(w, http.StatusUnauthorized)
}

func write(w http.ResponseWriter, status int) {
	document, policy := page()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, document) // the caller has left
}
