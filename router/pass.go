package router

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
)

// proxy serves a request that is passed on.
func (r *Router) proxy(x *exchange, w http.ResponseWriter, req *http.Request) {
	// Otherwise the server closes a body that is still being sent on as soon as the response starts.
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no telling
	x.out = http.Header{}
	proxy := httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {},
		Transport: transportFunc(func(req *http.Request) (*http.Response, error) { return r.pass(x, req) }),
		ErrorLog:  slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, req)
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// pass sends a request to the default upstream as it is, and once.
func (r *Router) pass(x *exchange, req *http.Request) (*http.Response, error) {
	out, refusal := x.outbound(req)
	if refusal != nil {
		closeBody(req)
		return x.response(req, refusal), nil
	}
	x.lap(account.Identify)
	res, err := r.transport.RoundTrip(out)
	x.lap(account.Wait)
	if routes := x.set.routeNames(); routes != nil && req.Method == http.MethodGet && belowV1(x.path) == "/models" {
		res, err = x.listRoutes(req, res, routes), nil
	}

	d := &x.d
	d.ID, d.Outcome, d.Upstream, d.Calls = decisionID{}.issue(), account.Direct, x.home.replicas[0].Name(), 1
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

func (x *exchange) outbound(req *http.Request) (*http.Request, *reply) {
	if x.forbidden(nil) {
		return nil, x.refuse(http.StatusUnauthorized, "token_required", errNeedsToken)
	}
	if x.set.guard != nil && req.Body != nil && req.Body != http.NoBody {
		body, err := x.guardUnread(req)
		if err != nil {
			return nil, x.refuse(http.StatusBadRequest, "guardrail", err)
		}
		req = withBody(req, body)
	}
	out := *req
	var err error
	if out.URL, err = url.Parse(x.urlAt(x.home, x.home.replicas[0])); err != nil {
		return nil, x.refuse(http.StatusBadRequest, "invalid_path", errors.New("the path or query is malformed"))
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
	return &out, nil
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
		if res.StatusCode == http.StatusUnauthorized && x.set.routeFor(routes[0]).targets[0].provider == nil {
			return res
		}
		defer res.Body.Close()
		list, _ = io.ReadAll(io.LimitReader(res.Body, maxBody)) // AddModels passes over what is no list
	}
	res = x.response(req, &reply{status: http.StatusOK, body: wire.AddModels(list, routes)})
	res.Header = jsonHeader()
	return res
}
