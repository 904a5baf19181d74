package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/dashboard"
	"github.com/sooner-llm/sooner/router"
)

const maxListed = 1000

// addInsight adds the dashboard, and the views of decisions that it and the commands read.
func addInsight(mux *http.ServeMux, r *router.Router) {
	mux.HandleFunc("GET "+dashboard.Path+"{$}", dashboard.Page)

	mux.HandleFunc("GET /sooner/history", func(w http.ResponseWriter, req *http.Request) {
		period, err := configfile.ParseDuration(cmp.Or(req.FormValue("last"), "15m"))
		if err != nil || period <= 0 {
			writeError(w, http.StatusBadRequest, errors.New("last must be a period above zero, such as 15m or 24h"))
			return
		}
		respond(w, r.History(period), nil)
	})

	mux.HandleFunc("GET /sooner/decisions", func(w http.ResponseWriter, req *http.Request) {
		limit, err := strconv.Atoi(cmp.Or(req.FormValue("limit"), "50"))
		if err != nil || limit < 1 || limit > maxListed {
			writeError(w, http.StatusBadRequest, fmt.Errorf("limit must be from 1 to %d", maxListed))
			return
		}
		only := req.FormValue("only")
		match, known := account.Filters[only]
		if outcome := account.Outcome(only); slices.Contains(account.Outcomes, outcome) {
			match = func(d *router.Decision) bool { return d.Outcome == outcome }
		} else if !known && only != "" {
			writeError(w, http.StatusBadRequest, fmt.Errorf("only must be hits, misses, failures or one of %v", account.Outcomes))
			return
		}
		respond(w, r.Decisions(limit, match), nil)
	})

	mux.HandleFunc("GET /sooner/decisions/{id}", func(w http.ResponseWriter, req *http.Request) {
		if d, err := r.Decision(req.PathValue("id")); err != nil {
			writeError(w, http.StatusNotFound, err)
		} else {
			respond(w, d, nil)
		}
	})
}
