package router

import (
	"fmt"
	"strings"

	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/invalidate"
)

// InvalidateTag drops the entries that carry a tag. Like the other invalidations it takes constant
// time, covers answers still on their way, and is on disk or in the shared store when it returns, or fails.
func (r *Router) InvalidateTag(tag string) error {
	if tag = strings.TrimSpace(tag); tag == "" || strings.Contains(tag, ",") || checkLabel("", tag) != nil {
		return fmt.Errorf("%w: want one tag of at most %d bytes, without commas", ErrInvalid, maxLabelBytes)
	}
	return r.invalidate(invalidate.Tag(tag))
}

// InvalidateVersion drops the entries stored under a version, the Config's or a request's.
func (r *Router) InvalidateVersion(version string) error {
	if version = strings.TrimSpace(version); version == "" || checkLabel("", version) != nil {
		return fmt.Errorf("%w: want a version of at most %d bytes", ErrInvalid, maxLabelBytes)
	}
	return r.invalidate(invalidate.Version(version))
}

// InvalidateID drops the entry that a decision stored or served.
func (r *Router) InvalidateID(decision string) error {
	id, err := parseDecisionID(decision)
	if err != nil {
		return err
	}
	return r.invalidate(invalidate.ID(id.entry))
}

// InvalidateAll drops every entry.
func (r *Router) InvalidateAll() error { return r.invalidate(invalidate.All) }

func (r *Router) invalidate(target invalidate.Target) error {
	defer wait.Nudge(r.sweepSoon)
	return r.cache.shelf.invalidate(target)
}
