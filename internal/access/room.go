package access

import (
	"context"
	"errors"
)

// ErrNoRoom means that a request's body cannot be held in memory just now.
var ErrNoRoom = errors.New("requests in progress hold all the memory that there is for large bodies: try again")

type roomKey struct{}

// WithRoom has [KeepBody] call reserve.
func WithRoom(ctx context.Context, reserve func() error) context.Context {
	return context.WithValue(ctx, roomKey{}, reserve)
}

// KeepBody asks leave to read a request's body into memory. One that is streamed on needs none. If the
// body's length is unknown, ErrNoRoom may come from reading it.
func KeepBody(ctx context.Context) error {
	if reserve, ok := ctx.Value(roomKey{}).(func() error); ok {
		return reserve()
	}
	return nil
}
