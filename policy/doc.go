// Package policy holds Sooner's decisions that need no I/O: what may be cached and for how long,
// what must be masked, how hard a question is, which model and replica should take it, and what it
// costs.
package policy
