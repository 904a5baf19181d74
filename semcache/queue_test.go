package semcache

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestNobodyWaitsInALastingOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const usual = 2 * time.Millisecond
		q := newQueue(1, 5*usual, false) // as after a busy start
		// offer makes calls the given time apart, and counts what became of them.
		offer := func(calls int, apart time.Duration, p priority) (served, waited int) {
			results := make(chan [2]bool)
			for range calls {
				go func() {
					began := time.Now()
					err := q.enter(t.Context(), p)
					late := time.Since(began) > 0
					if err == nil {
						began = time.Now()
						time.Sleep(usual)
						q.leave(began)
					} else if !errors.Is(err, ErrBusy) {
						t.Error(err)
					}
					results <- [2]bool{err == nil, late}
				}()
				time.Sleep(apart)
			}
			for range calls {
				r := <-results
				if r[0] {
					served++
				}
				if r[1] {
					waited++
				}
			}
			return served, waited
		}
		if served, waited := offer(1000, usual/4, newLookup); served < 200 || waited > 2*queuePerSlot {
			t.Errorf("at four times the capacity, %d of 1000 were served and %d waited", served, waited)
		}
		if served, _ := offer(3, 0, begunLookup); served != 3 {
			t.Errorf("%d of 3 look-ups that had begun could finish", served)
		}
		time.Sleep(calmCalls * usual)
		if served, _ := offer(queuePerSlot, 0, newLookup); served != queuePerSlot {
			t.Errorf("after the overload, %d of a burst of %d were served", served, queuePerSlot)
		}
	})
}
