package router

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
)

// proxy serves a request that is passed on.
func (r *Router) proxy(x *exchange, w http.ResponseWriter, req *http.Request) {
	// Otherwise the server closes a body that is still being sent on as soon as the response starts.
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no telling
	// In full duplex the server fails the connection's next request if a body is left unread.
	defer closeBody(req)
	x.out = http.Header{}
	proxy := httputil.ReverseProxy{
		Rewrite:    func(*httputil.ProxyRequest) {},
		Transport:  transportFunc(func(req *http.Request) (*http.Response, error) { return r.pass(x, req) }),
		ErrorLog:   slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
		BufferPool: upstream.CopyBuffers,
	}
	proxy.ServeHTTP(w, req)
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// pass sends a request on as it is, and once.
func (r *Router) pass(x *exchange, req *http.Request) (*http.Response, error) {
	out, at, refusal := x.outbound(req)
	if refusal != nil {
		closeBody(req)
		return x.response(req, refusal), nil
	}
	x.lap(account.Identify)
	res, err := r.transport.RoundTrip(out)
	x.lap(account.Wait)
	if routes := x.set.routeNames(); routes != nil && req.Method == http.MethodGet && belowV1(x.path) == "/models" && !req.URL.Query().Has("after_id") {
		res, err = x.listRoutes(req, res, routes), nil
	}

	d := &x.d
	d.ID, d.Outcome, d.Upstream, d.Calls = decisionID{}.issue(), account.Direct, at.Name(), 1
	if err != nil {
		d.Error = "the upstream could not be reached: " + err.Error()
		res = x.response(req, &reply{status: http.StatusBadGateway, body: x.errorBody(http.StatusBadGateway, "upstream_unreachable", errors.New(d.Error))})
		res.Header = jsonHeader()
	}
	d.Status = res.StatusCode
	x.record()
	if err != nil && req.Context().Err() != nil {
		return nil, err
	}
	x.writeHeader(d, res.Header)
	res.Header, res.Request = x.out, req
	return res, nil
}

func (x *exchange) outbound(req *http.Request) (*http.Request, *replica, *reply) {
	if req.Method == http.MethodPost && wire.CountsOrCompacts(x.path) {
		body, err := x.readBody(req)
		if err != nil {
			return nil, nil, x.refuseBody("unreadable_body", err)
		}
		req = withBody(req, x.towardsModel(body))
	}
	at := x.towardsHolder()
	if x.forbidden(nil) {
		return nil, nil, x.refuse(http.StatusUnauthorized, "token_required", errNeedsToken)
	}
	if x.set.guard != nil && req.Body != nil && req.Body != http.NoBody {
		body, err := x.guardUnread(req)
		if err != nil {
			return nil, nil, x.refuseBody("guardrail", err)
		}
		req = withBody(req, body)
	}
	out := *req
	var err error
	if out.URL, err = url.Parse(x.urlAt(x.home, at)); err != nil {
		return nil, nil, x.refuse(http.StatusBadRequest, "invalid_path", errors.New("the path or query is malformed"))
	}
	out.Host, out.RequestURI, out.Close, out.Header = "", "", false, x.forwardHeader(x.home)
	if upgrade := req.Header["Upgrade"]; upgrade != nil && x.set.guard == nil {
		maps.Copy(out.Header, http.Header{"Connection": {"Upgrade"}, "Upgrade": upgrade})
		for _, name := range []string{"Key", "Version", "Protocol", "Extensions"} {
			if values := req.Header["Sec-Websocket-"+name]; values != nil {
				out.Header["Sec-Websocket-"+name] = values
			}
		}
	}
	return &out, at, nil
}

// towardsModel turns a request that counts or compacts a prompt to the upstream of its model. For a route
// that is the large one, which can take whatever the small one can.
func (x *exchange) towardsModel(body []byte) []byte {
	rt := x.set.routeFor(wire.ModelOf(body))
	t := cmp.Or(rt.firstOf(policy.Large), &rt.targets[0])
	if x.home = cmp.Or(t.provider, x.home); rt.name == "" {
		return body
	}
	return wire.WithModel(body, t.model)
}

// towardsHolder turns a request about a kept response to the replica that holds it, if that is known.
func (x *exchange) towardsHolder() *replica {
	if id := wire.KeptAt(x.path); id != "" {
		by, _ := x.router.authors.Get(x.handleKey(id))
		holders := []*provider{x.home}
		for _, rt := range x.set.routes {
			for _, t := range rt.targets {
				holders = append(holders, cmp.Or(t.provider, x.home))
			}
		}
		for _, p := range holders {
			if i := slices.IndexFunc(p.replicas, func(at *replica) bool { return at.id == by.replica }); i >= 0 {
				x.home = p
				return p.replicas[i]
			}
		}
	}
	return x.home.replicas[0]
}

// guardUnread applies the guardrails to every string of a body whose shape is unknown. What they
// cannot read does not leave.
func (x *exchange) guardUnread(req *http.Request) ([]byte, error) {
	body, err := x.readBody(req)
	if err != nil || len(body) == 0 {
		return nil, err
	}
	var m masker
	if body, err = wire.ReplaceStrings(body, m.with(x.set.guard)); err != nil {
		return nil, fmt.Errorf("guardrails are on, and can check only well-formed JSON: %w", err)
	}
	return body, m.refusal
}

// listRoutes adds the routes to the upstream's list of models. If it has none to give, they are the
// list, but a refused key is still refused.
func (x *exchange) listRoutes(req *http.Request, res *http.Response, routes []string) *http.Response {
	var list []byte
	if res != nil {
		if res.StatusCode == http.StatusUnauthorized && cmp.Or(x.set.routeFor(routes[0]).targets[0].provider, x.home) == x.home {
			return res
		}
		defer res.Body.Close()
		list, _ = io.ReadAll(io.LimitReader(res.Body, maxBody)) // AddModels passes over what is no list
	}
	res = x.response(req, &reply{status: http.StatusOK, body: wire.AddModels(list, routes, x.fromAnthropic())})
	res.Header = jsonHeader()
	return res
}
