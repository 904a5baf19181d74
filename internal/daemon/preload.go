package daemon

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/router"
)

// addPreload adds POST /sooner/preload?scope=S[&ttl=D&version=V&tag=T...], whose body is the file.
func addPreload(mux *http.ServeMux, r *router.Router) {
	mux.HandleFunc("POST /sooner/preload", func(w http.ResponseWriter, req *http.Request) {
		params := req.URL.Query()
		in := Query{Scope: params.Get("scope"), Version: params.Get("version"), TTL: params.Get("ttl")}
		in.Tags = strings.Split(strings.Join(params["tag"], ","), ",")
		q, err := in.parse()
		for name := range params {
			// Passing over a misspelt tag or version would let the answers outlive a purge.
			if !slices.Contains([]string{"scope", "version", "ttl", "tag"}, name) {
				err = fmt.Errorf("%w: unknown parameter %.40q: want scope, version, ttl or tag", router.ErrInvalid, name)
			}
		}
		var result router.Preloaded
		if q.Tenant = req.Header.Get("Sooner-Tenant"); err == nil {
			result, err = r.Preload(req.Context(), q, req.Body)
		}
		respond(w, result, err)
	})
}
