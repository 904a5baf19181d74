//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

var errWrong = errors.New("a wrong answer")

// A contender is one column of a table.
type contender struct {
	name string
	at   func(load) (endpoint, error)
}

// An entrant is a contender under one load, and what has been measured of it.
type entrant struct {
	endpoint
	load
	contender string
	entries   int // the first ticket of those that it holds, once it does

	count              int // of requests in a turn
	cpu                []time.Duration
	waits, firstTokens []time.Duration
}

// race gives each entrant a turn in each round, so that the machine's drift falls on all alike.
func (b *benchmark) race(ctx context.Context, title string, loads []load, contenders ...contender) (*table, error) {
	log.Print(title)
	var all []*entrant
	for _, l := range loads {
		for _, c := range contenders {
			at, err := c.at(l)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			all = append(all, &entrant{endpoint: at, load: l, contender: c.name})
		}
	}
	order := slices.Clone(all)
	for round := range 1 + b.Rounds {
		for _, e := range order {
			if e.cannot != "" {
				continue
			}
			step := b.turn
			if round == 0 {
				step = b.warm
			}
			if err := step(ctx, e); e.peer && errors.Is(err, errWrong) {
				log.Printf("%s: %s: %v", e.contender, e.load, err)
				e.cannot = "fails"
			} else if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", e.contender, e.load, err)
			}
		}
		slices.Reverse(order)
	}
	t := &table{Title: title}
	for _, e := range all {
		t.Cells = append(t.Cells, e.cell())
	}
	b.report.Tables = append(b.report.Tables, t)
	return t, nil
}

// warm takes turns that do not count, and sizes the rest to take the same CPU whoever takes them.
func (b *benchmark) warm(ctx context.Context, e *entrant) error {
	least := max(e.connections, 8)
	e.count = least
	for {
		if err := b.turn(ctx, e); err != nil {
			return err
		}
		spent, asked := max(e.cpu[0], time.Microsecond), e.count
		e.count = max(least, int(time.Duration(asked)*b.turnCPU/spent))
		e.cpu, e.waits, e.firstTokens = nil, nil, nil
		if e.count < 3*asked {
			return nil
		}
	}
}

func (b *benchmark) turn(ctx context.Context, e *entrant) error {
	// Each connection first makes a request that does not count.
	total := e.connections + e.count
	ticket, err := b.prepare(ctx, e, total)
	if err != nil {
		return err
	}
	crowd, err := e.connect(e.load, e.question)
	defer crowd.close()
	if err != nil {
		return err
	}
	if _, _, err := crowd.ask(ctx, e.connections, ticket); err != nil {
		return err
	}

	wantCalls := e.count
	if e.hit || e.work != nil {
		wantCalls = 0
	}
	err = b.expectCalls(wantCalls, func() error {
		before := e.process.settledCPU()
		waits, firstTokens, err := crowd.ask(ctx, e.count, func(i int) int { return ticket(e.connections + i) })
		e.cpu = append(e.cpu, e.process.settledCPU()-before)
		e.waits, e.firstTokens = append(e.waits, waits...), append(e.firstTokens, firstTokens...)
		return err
	})
	if err != nil || e.kind != storedMiss || e.process.floor {
		return err
	}
	return b.expectCalls(0, func() error { // it was stored
		_, _, err := crowd.ask(ctx, 1, func(int) int { return ticket(total - 1) })
		return err
	})
}

// prepare stores what a turn needs, and returns the ticket of each of its requests. Only an exact hit
// ever repeats a ticket, so nothing else can be joined, or find its embedding cached.
func (b *benchmark) prepare(ctx context.Context, e *entrant, total int) (ticket func(i int) int, err error) {
	first, stores := b.tickets(total), total
	ticket = func(i int) int { return first + i }
	if e.kind == exactHit {
		held := e.load.entries
		if stores = held; e.entries == 0 {
			e.entries = b.tickets(held)
		} else if held > usual(exactHit).entries {
			stores = 0 // only a few are stored again, for the peer that evicts after 200
		}
		const prime = 1_000_003 // so that neighbours are far apart in memory
		ticket = func(i int) int { return e.entries + (first+i)*prime%held }
	}
	if e.earlier == "" || e.process.floor || e.work != nil {
		return ticket, nil
	}
	crowd, err := e.connect(e.callers(min(e.connections, stores)), e.earlier)
	defer crowd.close()
	if err == nil {
		_, _, err = crowd.ask(ctx, stores, ticket)
	}
	e.process.settledCPU() // a peer stores after it has answered
	return ticket, err
}

// tickets reserves n, and returns the first.
func (b *benchmark) tickets(n int) int {
	b.lastTicket += n
	return b.lastTicket - n + 1
}

func (b *benchmark) expectCalls(want int, during func() error) error {
	before, _, err1 := counts(b.provider)
	err2 := during()
	after, strays, err3 := counts(b.provider)
	switch err := cmp.Or(err1, err2, err3); {
	case err != nil:
		return err
	case strays > 0:
		return fmt.Errorf("%d calls were meant for the outside world", strays)
	case after-before != want:
		return fmt.Errorf("%w: the provider was called %d times, want %d", errWrong, after-before, want)
	}
	return nil
}

type crowd []caller

func (e endpoint) connect(l load, question string) (all crowd, err error) {
	for range l.connections {
		c, err := e.dial(l, question)
		if err != nil {
			return all, err
		}
		all = append(all, c)
	}
	return all, nil
}

func (all crowd) close() {
	for _, c := range all {
		_ = c.close() // its answers have been read
	}
}

// ask makes count requests, the first of them one on each connection.
func (all crowd) ask(ctx context.Context, count int, ticket func(i int) int) (waits, firstTokens []time.Duration, err error) {
	waits, firstTokens = make([]time.Duration, count), make([]time.Duration, count)
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for n, c := range all {
		group.Go(func() error {
			for i := n; i < count && ctx.Err() == nil; i = len(all) + int(taken.Add(1)) - 1 {
				began := time.Now()
				first, err := c.ask(ticket(i))
				if err != nil {
					return err
				}
				if waits[i] = time.Since(began); !first.IsZero() {
					firstTokens[i] = first.Sub(began)
				}
			}
			return ctx.Err()
		})
	}
	return waits, firstTokens, group.Wait()
}
