package wire

import "unique"

// Receipt is what an answer says of the call that made it.
type Receipt struct {
	Usage  Usage
	CallID string // the id of its first tool call
	// ID is the provider's id, in the APIs that can continue from one.
	ID string
	// ServiceTier is the one that the provider says it used, if it does.
	ServiceTier string
	// Mixed marks an answer in which other models than the one asked for had a part, at their own prices.
	Mixed bool
}

var noReceipt Receipt

// Kept returns the answer as the cache holds it. A hit needs its receipt only to follow a tool call.
func (a *Answer) Kept() *Answer {
	kept := *a
	if kept.Model = unique.Make(a.Model).Value(); a.CallID == "" {
		kept.Receipt = &noReceipt
	}
	return &kept
}
