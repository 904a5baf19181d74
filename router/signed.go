package router

import (
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/prefix"
)

// Providers bind signed reasoning to the account and the end user that it was made for. Where the settings
// let those share a key, a signed answer is stored under its caller's own.

// ownKey is the exact key with what the settings leave out of it put back.
func (x *exchange) ownKey() prefix.Key {
	if x.dialect == nil || x.set.Tenant == "" && !x.set.ShareAcrossUsers {
		return x.key
	}
	chain := x.hashCredentials()
	defer chain.Close()
	chain.Add(x.key[:])
	chain.Add(x.req.EndUser)
	return chain.Link()
}

// keyFor returns the key to store an answer under.
func (x *exchange) keyFor(answer *wire.Answer) prefix.Key {
	if answer.Signed {
		return x.ownKey()
	}
	return x.key
}

// owns reports whether a stored answer is free of reasoning that was signed for someone else.
func (x *exchange) owns(e *entry) bool { return !e.answer.Signed || e.key == x.ownKey() }

// stored returns the request's entry, valid or not: the later of the shared one and its own.
func (x *exchange) stored() *entry {
	shared, key := x.router.cache.get(x.key), x.ownKey()
	if key == x.key {
		return shared
	}
	if own := x.router.cache.get(key); shared == nil || shared.answer.Signed || own != nil && own.asked.After(shared.asked) {
		return own
	}
	return shared
}

// hashCredentials starts a chain with the caller's credentials, whatever tenant stands in for them.
func (x *exchange) hashCredentials() *prefix.Chain {
	var names []string
	for name := range x.header {
		if x.set.kindOf(name) == credentialHeader {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	chain := prefix.NewChain()
	for _, name := range names {
		chain.AddString(name, strings.Join(x.header[name], "\n"))
	}
	chain.AddString("")
	return chain
}
