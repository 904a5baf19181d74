// Package access carries what the daemon knows of a caller to the router.
package access

import (
	"context"
	"net/http"
)

type guestKey struct{}

// AsGuest marks a request from a caller who has not shown the daemon's token. A guest may spend only
// a key of their own.
func AsGuest(ctx context.Context) context.Context { return context.WithValue(ctx, guestKey{}, true) }

// IsGuest reports whether AsGuest marked the request.
func IsGuest(ctx context.Context) bool { return ctx.Value(guestKey{}) != nil }

type headerKey struct{}

// WithHeader attaches the headers of an admin call, which name its tenant and carry its controls.
func WithHeader(ctx context.Context, h http.Header) context.Context {
	return context.WithValue(ctx, headerKey{}, h)
}

// Header returns what WithHeader attached, or nil.
func Header(ctx context.Context) http.Header {
	h, _ := ctx.Value(headerKey{}).(http.Header)
	return h
}
