package router

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/wire"
)

// A headerKind says what a request header means for the key and for the upstream call.
type headerKind int

const (
	// An unknown header could change the answer or be a credential, so it is in the key and goes to
	// the default upstream alone.
	unknownHeader headerKind = iota
	credentialHeader
	accountHeader  // organisation and project
	featureHeader  // in the key, and safe for any upstream
	harmlessHeader // not in the key, and safe for any upstream
	localHeader    // not in the key, and not forwarded
)

var headerKinds = func() map[string]headerKind {
	kinds := map[string]headerKind{}
	for kind, names := range map[headerKind]string{
		credentialHeader: "Authorization Api-Key X-Api-Key X-Goog-Api-Key",
		accountHeader:    "OpenAI-Organization OpenAI-Project Anthropic-Workspace-Id Anthropic-User-Profile-Id",
		featureHeader:    "OpenAI-Beta Anthropic-Beta Anthropic-Version",
		harmlessHeader: `Accept Content-Type User-Agent Via Idempotency-Key Traceparent Tracestate Baggage B3 Sentry-Trace
			X-Request-Id Request-Id X-Client-Request-Id X-Ms-Client-Request-Id X-Correlation-Id X-Trace-Id X-Amzn-Trace-Id
			X-Cloud-Trace-Context Uber-Trace-Id Newrelic Http-Referer X-Title Anthropic-Dangerous-Direct-Browser-Access`,
		localHeader: `Connection Keep-Alive Proxy-Connection Proxy-Authorization Te Trailer Transfer-Encoding Upgrade Expect
			Host Content-Length Accept-Encoding Accept-Language Cache-Control Pragma Priority Date Dnt Cookie Origin Referer
			Forwarded X-Real-Ip X-Request-Start Cf-Ray Cf-Connecting-Ip`,
	} {
		for name := range strings.FieldsSeq(names) {
			kinds[http.CanonicalHeaderKey(name)] = kind
		}
	}
	return kinds
}()

func (s *settings) kindOf(name string) headerKind {
	if strings.HasPrefix(name, "X-Stainless-") { // the official SDKs send a dozen
		return harmlessHeader
	}
	if kind, known := headerKinds[name]; known {
		return kind
	}
	hasPrefix := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
	}
	switch canonical := http.CanonicalHeaderKey(name); {
	case canonical != name:
		return s.kindOf(canonical)
	case hasPrefix("Sooner-", "Sec-", "X-Forwarded-", "X-Envoy-"):
		return localHeader
	case hasPrefix("X-B3-", "X-Datadog-"), s.ignored[name]:
		return harmlessHeader
	}
	return unknownHeader
}

func (o *origin) fromAnthropic() bool { return wire.FromAnthropic(o.path, o.header) }

// atHome reports whether a provider is the caller's default upstream, the only one that its own keys may reach.
func (x *exchange) atHome(p *provider) bool {
	home, _ := x.set.providers.homeFor(x.path, x.header)
	return p == home || p.addressed
}

// forwardHeader returns the headers for a call to a provider.
func (x *exchange) forwardHeader(p *provider) http.Header {
	out, home := make(http.Header, len(x.header)+2), x.atHome(p)
	for name, values := range x.header {
		switch x.set.kindOf(name) {
		case localHeader:
			continue
		case credentialHeader:
			if !home || p.key != "" {
				continue
			}
		case unknownHeader, accountHeader:
			if !home {
				continue
			}
		case harmlessHeader:
			// Sooner knows nothing of a header that the user has it ignore, which may be a secret.
			if !home && x.set.ignored[name] {
				continue
			}
		}
		out[name] = slices.Clip(values)
	}
	// Other servers of Anthropic's API want one header or the other: vLLM reads only Authorization.
	anthropic := p.key != "" && x.fromAnthropic()
	if anthropic {
		out["X-Api-Key"] = []string{p.key}
	}
	if p.key != "" && (!anthropic || !strings.HasPrefix(p.key, "sk-ant-")) {
		out["Authorization"] = []string{"Bearer " + p.key}
	}
	out["Via"] = append(out["Via"], x.router.via)
	return out
}

// relayedHeader takes those of its own connection out of an upstream's response headers.
func relayedHeader(header http.Header) http.Header {
	for _, name := range []string{"Connection", "Keep-Alive", "Transfer-Encoding", "Trailer", "Content-Length", "Alt-Svc"} {
		delete(header, name)
	}
	return header
}
