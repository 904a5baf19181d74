package router

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/prefix"
)

// A batch is a request for embeddings, each of whose inputs has an entry of its own.
type batch struct {
	*exchange
	asked, masked *wire.Batch // as it came, and as the guardrails left it
	inputs        []input
}

type input struct {
	key    prefix.Key
	first  int    // the position of the first input that is the same, which alone is filled in
	entry  *entry // nil until it is found or made
	vector wire.Vector
	cached bool
}

// embeddings answers a request for embeddings, unless it is to be passed on unread.
func (r *Router) embeddings(x *exchange, body []byte) *reply {
	if x.forbidden(nil) {
		return x.refuse(http.StatusUnauthorized, "token_required", errNeedsToken)
	}
	asked, err := wire.ParseBatch(body)
	if err == nil && asked.Uncacheable != "" {
		err = errors.New(asked.Uncacheable)
	}
	if err != nil {
		return &reply{unread: err}
	}

	b := &batch{exchange: x, asked: asked, masked: asked}
	b.identify()
	if err := b.mask(); err != nil {
		return x.refuse(http.StatusBadRequest, "guardrail", err)
	}
	x.lap(account.Identify)
	misses := b.lookUp()
	switch {
	case x.set.Shadow:
		return b.fetch(b.holdBack(misses))
	case len(misses) > 0:
		return b.fetch(misses)
	}
	return b.replay()
}

// identify gives each input a key within the scope of the caller, the model and the parameters.
func (b *batch) identify() {
	b.req, b.route, b.d.Model = b.asked.Request, b.set.unlisted, b.asked.Model
	b.d.Passed, b.d.Inputs = false, len(b.asked.Inputs)
	b.hashRequest()
	b.prepare()
	b.inputs = make([]input, len(b.asked.Inputs))
	firsts := make(map[prefix.Key]int, len(b.inputs))
	for i, in := range b.asked.Inputs {
		chain := prefix.NewChain()
		chain.Add(b.scope[:])
		chain.Add(in.Canonical)
		key := chain.Link()
		chain.Close()
		first, seen := firsts[key]
		if !seen {
			first, firsts[key] = i, i
		}
		b.inputs[i] = input{key: key, first: first}
	}
}

// mask applies the guardrails. As for chat, the keys are those of the text as it came.
func (b *batch) mask() error {
	if b.set.guard == nil {
		return nil
	}
	if b.asked.Inputs[0].Tokens > 0 { // then all are
		return errors.New("guardrails are on, and cannot read an array of tokens: send text (in LangChain, set check_embedding_ctx_length=False)")
	}
	var m masker
	body, err := wire.ReplaceStrings(b.asked.Body, m.with(b.set.guard))
	if err = cmp.Or(err, m.refusal); err != nil || !m.changed {
		return err
	}
	b.note("masked by a guardrail")
	b.masked, err = wire.ParseBatch(body)
	return err
}

// lookUp fills in the inputs that the cache has, and returns the positions of the others, each once.
func (b *batch) lookUp() (misses []int) {
	defer b.lap(account.ExactLookup)
	cache := &b.router.cache
	if b.mayHit && !cache.current() {
		b.bypass(outOfReach)
	}
	for i := range b.inputs {
		in := &b.inputs[i]
		if in.first != i {
			continue
		}
		if e := cache.get(in.key); b.mayHit && cache.valid(e, b.need, b.d.Time) {
			if in.vector, in.cached = b.asked.Encode(e.answer); in.cached {
				in.entry = e
				cache.exact.Touch(in.key)
				continue
			}
		}
		misses = append(misses, i)
	}
	if !b.agrees() {
		b.note("the stored vectors are of more than one model")
		return b.startOver()
	}
	return misses
}

func (b *batch) hits() (n int) {
	for _, in := range b.inputs {
		if b.inputs[in.first].cached {
			n++
		}
	}
	return n
}

// agrees reports whether the vectors at hand are of one model, as far as its name and their width show.
func (b *batch) agrees() bool {
	model, width := "", -1
	for i := range b.inputs {
		switch in := &b.inputs[i]; {
		case in.entry == nil:
		case width < 0:
			model, width = in.entry.model, in.vector.Width()
		case in.entry.model != model || in.vector.Width() != width:
			return false
		}
	}
	return true
}

// startOver forgets what was found, and returns every position.
func (b *batch) startOver() []int {
	for i := range b.inputs {
		b.inputs[i].entry, b.inputs[i].cached = nil, false
	}
	return b.positions()
}

func (b *batch) positions() []int {
	all := make([]int, len(b.inputs))
	for i := range all {
		all[i] = i
	}
	return all
}

// holdBack notes what the cache would have saved, and has the whole batch sent. The inputs that were
// found stay marked, so that their entries are left as they are.
func (b *batch) holdBack(misses []int) []int {
	if b.hits() > 0 {
		savings, _ := b.savings(misses)
		b.d.Shadow = &account.Shadow{Outcome: account.Exact, Savings: savings}
		b.note(fmt.Sprintf("shadow mode held back hits on %d of %d inputs", b.hits(), len(b.inputs)))
	}
	return b.positions()
}

// replay answers a batch that the cache has whole.
func (b *batch) replay() *reply {
	b.d.Outcome = account.Exact
	rep := b.merge(wire.Replayed(b.inputs[0].entry.model), nil, nil)
	var age time.Duration
	for _, in := range b.inputs {
		age = max(age, b.d.Time.Sub(b.inputs[in.first].entry.stamp.Stored))
	}
	b.out["Age"] = []string{strconv.Itoa(int(age / time.Second))}
	return rep
}

// merge answers with every input's vector, of which those at some positions were sent for. Its usage
// is what the whole batch would have had, as on a chat hit.
func (b *batch) merge(answer *wire.Embeddings, sent []int, upstream http.Header) *reply {
	vectors, tokens := make([]wire.Vector, len(b.inputs)), 0
	for i, in := range b.inputs {
		vectors[i] = b.inputs[in.first].vector
		tokens += b.inputs[in.first].entry.tokens.Input
	}
	savings, estimated := b.savings(sent)
	spared, hits := len(b.inputs)-len(sent), b.hits()
	d := &b.d
	if d.InputHits = spared; spared == 0 {
		tokens = 0
	}
	savings.CostSaved = savings.CostSaved.Plus(d.CostSaved) // lost calls count against it
	d.Savings, d.Estimated, d.PromptTokens = savings, d.Estimated || estimated, cmp.Or(tokens, d.Tokens.Input)
	b.note(fmt.Sprintf("%d of %d inputs hit", hits, len(b.inputs)))
	if spared > hits {
		b.note(fmt.Sprintf("%d repeated within the batch", spared-hits))
	}
	if estimated {
		b.note("the tokens saved are an estimate")
	}
	b.rendered = answer.Append(b.rendered[:0], vectors, tokens)
	b.out["Content-Type"] = []string{"application/json"}
	return b.conclude(http.StatusOK, relayedHeader(upstream), b.rendered)
}

// conclude records the decision, and answers.
func (b *batch) conclude(status int, header http.Header, body []byte) *reply {
	d := &b.d
	d.ID, d.Status = decisionID{entry: b.source()}.issue(), status
	d.LatencySaved -= d.Stages.Lookup()
	b.record()
	b.writeHeader(d, header)
	return &reply{status: status, body: body}
}
