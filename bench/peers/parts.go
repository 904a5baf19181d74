//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/semcache"
)

// The columns that targets are read from.
const (
	socketFloor, socket = "Floor, socket", "Socket"
	tcpFloor, tcp       = "Floor, TCP", "TCP"
	walk                = "Walk and hash"
)

func (b *benchmark) onSocket(ctx context.Context) []contender {
	contenders := []contender{b.floor(ctx, socketFloor, "unix"), b.sooner(ctx, socket, "unix", daemon{})}
	if b.Beside != "" {
		contenders = append(contenders, b.sooner(ctx, "Other build", "unix", daemon{binary: b.Beside}))
	}
	return contenders
}

// big has fewer callers, since a gateway takes most of a second over 32 of them.
func big(k *kind) load { return usual(k).sized(1_000_000).callers(4) }

func (b *benchmark) floors(ctx context.Context) error {
	hit := usual(exactHit)
	longer := []load{hit.sized(30_000), big(exactHit)}
	t, err := b.race(ctx, "The daemon beside the floors", append([]load{hit, usual(uncached), usual(unread), usual(storedMiss)}, longer...),
		append(b.onSocket(ctx), alone(walk, func(l load) bool { return l.hit }, walkAndHash))...)
	if err != nil {
		return err
	}
	t.aim("Exact hit ÷ bare handler", 1.5, t.cpu(hit, socket), t.cpu(hit, socketFloor))
	for _, l := range []load{usual(uncached), usual(unread)} {
		t.aim(l.name+" ÷ ReverseProxy", 1.5, t.cpu(l, socket), t.cpu(l, socketFloor))
	}
	for _, l := range longer {
		further := func(column string) series { return t.cpu(l, column).less(t.cpu(hit, column)) }
		name := fmt.Sprintf("Each further KB, to %s", size(l.bytes))
		t.aim(name+" ÷ walk and hash", 1.5, further(socket), further(walk))
		t.aim(name+", less the bare handler's ÷ walk and hash", 0, further(socket).less(further(socketFloor)), further(walk))
	}
	return nil
}

func (b *benchmark) gateways(ctx context.Context) error {
	hit, call := usual(exactHit), usual(uncached)
	onTCP := []contender{b.floor(ctx, tcpFloor, "tcp"), b.sooner(ctx, tcp, "tcp", daemon{}), b.liteLLM(ctx), b.portkey(ctx)}
	loads := []load{hit, call, usual(unread), usual(storedMiss), hit.streamed(), call.streamed()}
	for _, a := range dialects[1:] {
		loads = append(loads, hit.in(a), call.in(a), hit.in(a).streamed(), call.in(a).streamed())
	}
	t, err := b.race(ctx, "Beside the gateways", loads, append([]contender{b.sooner(ctx, socket, "unix", daemon{})}, onTCP...)...)
	if err != nil {
		return err
	}
	// A hit is set against a gateway's call too, where that is cheaper than any gateway's hit.
	versus := func(l load, theirs ...load) {
		best := t.cheapest(append(theirs, l), "LiteLLM", "Portkey")
		if best.CPU == 0 {
			return // both failed, as the table says
		}
		t.aim(fmt.Sprintf("%s ÷ the best gateway (%s: %s)", l, best.Contender, best.Load), 0.1, t.cpu(l, tcp), best.Rounds)
	}
	for _, a := range dialects {
		versus(hit.in(a), call.in(a))
		versus(call.in(a))
	}
	versus(usual(unread))

	loads = nil
	for _, l := range []load{hit, call} {
		loads = append(loads, l.sized(100), l.sized(30_000), big(l.kind), l.callers(1), l.callers(256))
	}
	_, err = b.race(ctx, "Sizes and connections", loads, onTCP...)
	return err
}

func (b *benchmark) inProcess(ctx context.Context) error {
	hit, call := usual(exactHit), usual(uncached)
	loads := []load{hit, hit.sized(100), hit.sized(30_000), big(exactHit), hit.callers(1), hit.callers(256), hit.streamed()}
	for _, a := range dialects[1:] {
		loads = append(loads, hit.in(a))
	}
	_, err := b.race(ctx, "The package, with its caller", append(loads, call, call.streamed(), usual(storedMiss)), b.direct(), b.library(ctx, semcache.Off))
	return err
}

func (b *benchmark) entries(ctx context.Context) error {
	var loads []load
	for n := 1000; n <= pick(b, 100_000, 1_000_000); n *= 10 {
		loads = append(loads, usual(exactHit).among(n))
	}
	t, err := b.race(ctx, "Entries", loads, b.onSocket(ctx)...)
	if err == nil {
		t.memory = true
	}
	return err
}

func (b *benchmark) semantic(ctx context.Context) error {
	model, err := semcache.Load(ctx, hub.Default, nil) // which fetches it for the daemons
	if err != nil {
		return err
	}
	defer model.Close()
	one := func(k *kind) load { return usual(k).callers(1) }
	hit, far, near := one(semanticHit), one(farMiss).streamed(), one(nearMiss).streamed()
	loads := []load{hit, hit.streamed()}
	for _, a := range dialects[1:] {
		loads = append(loads, hit.in(a))
	}
	question := string(withTicket([]byte(unrelated), b.tickets(1)))
	const embedding = "Embedding alone"
	t, err := b.race(ctx, "With the semantic layer on", append(loads, far, near, usual(exactHit)),
		alone(embedding, func(l load) bool { return l == far }, func([]byte) error { _, err := model.Embed(ctx, question); return err }),
		b.direct(), b.library(ctx, semcache.Balanced),
		b.sooner(ctx, socket, "unix", daemon{semantic: true}), b.sooner(ctx, tcp, "tcp", daemon{semantic: true}))
	if err != nil {
		return err
	}
	added := func(l load) series { return series{t.cell(l, socket).FirstToken - t.cell(l, "No Sooner").FirstToken} }
	t.aim("Time that a miss adds to the first token ÷ its embedding", 1.3, added(far), series{t.cell(far, embedding).P50})
	t.aim("The same, when a candidate is refused", 0, added(near), series{t.cell(far, embedding).P50})
	return nil
}

func (b *benchmark) fleet(ctx context.Context) error {
	if _, err := exec.LookPath("valkey-server"); err != nil {
		return skipped("it needs valkey-server")
	}
	valkey, err := b.server(ctx, "Valkey", listening, func(p *process) (_, _ []string, err error) {
		return []string{"valkey-server", "--bind", "127.0.0.1", "--port", p.port(), "--save", ""}, nil, nil
	})
	if err != nil {
		return err
	}
	const single, node = "Single", "Node of a fleet"
	hit := usual(exactHit)
	t, err := b.race(ctx, "On a shared store", []load{hit, usual(storedMiss)},
		b.sooner(ctx, single, "unix", daemon{}), b.sooner(ctx, node, "unix", daemon{store: "redis://" + valkey.address}))
	if err == nil {
		t.aim("A hit that a node holds ÷ a single node's", 1.2, t.cpu(hit, node), t.cpu(hit, single))
	}
	return err
}
