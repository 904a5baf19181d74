// Package complexity scores how much a question needs a large model.
package complexity

// Score is from 0 (trivial) to 1 (hard).
func Score(text string) float64 {
	n := float64(len(text))
	return n / (n + 120)
}
