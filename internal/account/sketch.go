package account

import (
	"math"
	"math/bits"
)

// A sketch cuts each power of two into 64 buckets and answers with a bucket's middle, which is within
// 1/128 of any value in it. Values below 128 are exact.
const (
	octaveBits = 6
	octaveSize = 1 << octaveBits
	valueBits  = 46 // 19 hours, in nanoseconds
	octaves    = valueBits - octaveBits + 1
)

// A sketch counts values, for their percentiles, in at most 21 KB. The zero value is empty.
type sketch struct {
	count   int64
	sum     float64
	octaves [octaves]*[octaveSize]int64 // only those in use
}

func (s *sketch) add(value int64) {
	v := uint64(min(max(value, 0), 1<<valueBits-1))
	octave := max(bits.Len64(v)-octaveBits, 0)
	if s.octaves[octave] == nil {
		s.octaves[octave] = new([octaveSize]int64)
	}
	s.octaves[octave][v>>max(octave-1, 0)%octaveSize]++
	s.count++
	s.sum += float64(v)
}

// buckets yields the middle and the count of each bucket in use, from the lowest up.
func (s *sketch) buckets(yield func(middle, count int64) bool) {
	for octave, counts := range s.octaves {
		if counts == nil {
			continue
		}
		width := int64(1) << max(octave-1, 0)
		for i, n := range counts {
			if n > 0 && !yield(int64(min(octave, 1)*octaveSize+i)*width+width/2, n) {
				return
			}
		}
	}
}

// quantile returns the least value that a share q of all do not exceed.
func (s *sketch) quantile(q float64) int64 {
	rank := int64(math.Ceil(q * float64(s.count)))
	for middle, n := range s.buckets {
		if rank -= n; rank <= 0 {
			return middle
		}
	}
	return 0
}

func (s sketch) clone() sketch {
	for i, counts := range s.octaves {
		if counts != nil {
			s.octaves[i] = new(*counts)
		}
	}
	return s
}
