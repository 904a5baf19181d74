package router

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
)

// maxEmbeddings limits an answer. OpenAI's largest, 2,048 vectors of 3,072 floats, is about a quarter of it.
const maxEmbeddings = 512 << 20

// fetch sends for the inputs at some positions. A refusal or a faulty answer would speak of
// positions in that part, so the whole batch is then sent, and the caller gets the answer to that.
func (b *batch) fetch(positions []int) *reply {
	if b.opt.onlyIfCached {
		return b.refuse(http.StatusGatewayTimeout, "not_cached", errors.New("only-if-cached: some inputs have no stored vector"))
	}
	d, partial := &b.d, len(positions) < len(b.inputs)
	res, err := b.dial(positions)
	if err != nil {
		d.Error, d.Abandoned = err.Error(), b.ctx.Err() != nil
		rep := b.conclude(b.describeFailure(err))
		rep.err = b.ctx.Err()
		return rep
	}
	defer res.Close()

	err = fmt.Errorf("the upstream answered %d", res.Status) // its body may quote an input
	if res.Status == http.StatusOK {
		var answer *wire.Embeddings
		answer, err = wire.ReadEmbeddings(res.Body, len(positions))
		calls := b.charge(positions, answer, res.Wait)
		if err == nil {
			b.keep(positions, answer, calls)
			if b.agrees() {
				return b.merge(answer, positions, res.Header)
			}
			err = errors.New("the model's name or width has changed")
		}
		if partial {
			d.CostSaved = d.CostSaved.Minus(b.costOf(answer.Model, tokensOf(calls)))
		}
	}
	if partial && slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, res.Status) {
		b.note("sent again whole: " + err.Error())
		return b.fetch(b.startOver())
	}
	d.Error = err.Error()
	b.note(fmt.Sprintf("%d of %d inputs sent; not stored: %v", len(positions), len(b.inputs), err))
	return b.conclude(res.Status, relayedHeader(res.Header), res.Body)
}

// dial calls the default upstream, within its limits and with the usual retries.
func (b *batch) dial(positions []int) (*upstream.Response, error) {
	at, body := &place{target: target{model: b.asked.Model, provider: b.home}, replica: b.home.replicas[0]}, b.masked.Only(positions)
	plan := upstream.Plan{
		Transport: b.router.transport, Dialect: wire.Opaque, Timeouts: upstream.Timeouts(b.route.Timeouts), Retries: *b.set.Retries,
		Tenant: b.tenant(), MaxBody: maxEmbeddings,
		Targets: []upstream.Target{{
			Endpoint: at.replica.Endpoint, Model: at.model,
			Request: func(ctx context.Context) (*http.Request, error) { return b.newRequest(ctx, at, body) },
		}},
	}
	plan.Deadline, _ = b.ctx.Deadline()
	res, err := upstream.Call(b.ctx, plan)
	var report upstream.Report
	if failure, failed := errors.AsType[*upstream.Error](err); failed {
		report = failure.Report
	} else {
		report = res.Report
	}
	for _, attempt := range report.Attempts {
		if b.d.Calls++; attempt.Billable {
			lost := b.costOf("", tokensOf(b.charge(positions, &wire.Embeddings{}, 0)))
			if b.ctx.Err() == nil {
				b.d.CostSaved = b.d.CostSaved.Minus(lost)
			}
		}
	}
	report.Attempts = nil // they are billed
	b.noteAttempts(&report, at)
	b.lap(account.Wait)
	if err == nil && res.Streamed() {
		res.Close()
		return nil, &upstream.Error{Status: http.StatusBadGateway, Code: "upstream_failed", Message: "the upstream answered with a stream"}
	}
	return res, err
}
