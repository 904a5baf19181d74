// Package access carries the daemon's verdict on a caller to the router.
package access

import "context"

type guestKey struct{}

// AsGuest marks a request from a caller who has not shown the daemon's token. A guest may spend only
// a key of their own.
func AsGuest(ctx context.Context) context.Context { return context.WithValue(ctx, guestKey{}, true) }

// IsGuest reports whether AsGuest marked the request.
func IsGuest(ctx context.Context) bool { return ctx.Value(guestKey{}) != nil }
