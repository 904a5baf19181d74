//go:build !amd64

package kernel

// VNNI is not available here, so these are never called. They are functions, not variables, so that
// the compiler sees that their arguments do not escape.

func dotManyVNNI([]int8, []int8, []int32)                                     {}
func dotEachVNNI([]int8, [][]int8, []int32)                                   {}
func quantizeVNNI(*block, int, *float32, int, *float32)                       {}
func linearVNNI(*float32, int, *block, int, int, *byte, int)                  {}
func geluVNNI([]float32)                                                      {}
func multiplyVNNI(*float32, int, *float32, int, int, int, int, *float32, int) {}
func softmaxVNNI([]float32, float32)                                          {}
