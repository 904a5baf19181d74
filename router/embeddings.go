package router

import "net/http"

// embeddings answers a request for embeddings, or returns it to be passed on.
func (r *Router) embeddings(x *exchange, req *http.Request) (rep *reply, onward *http.Request) {
	x.note("this endpoint is not cached")
	return nil, req
}
