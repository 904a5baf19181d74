// Package otlp sends decisions to an OpenTelemetry collector as traces. It is apart from package
// router so that a program which does not use it does not link it.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/router"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// An Exporter turns each decision into a span, with a child for each stage and step. Set its Export
// as [router.Config.OnDecision].
type Exporter struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// New returns an exporter to the OTLP/HTTP collector at a base URL, such as http://localhost:4318.
// The standard OTEL_* variables set headers, sampling and the service's name.
func New(ctx context.Context, collector string) (*Exporter, error) {
	u, err := url.Parse(collector)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("otlp: want a collector's URL, such as http://localhost:4318")
	}
	const path = "/v1/traces"
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), path) + path
	client, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(u.String()))
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "sooner")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(client), sdk.WithResource(service))
	return &Exporter{provider, provider.Tracer("github.com/sooner-llm/sooner")}, nil
}

// Export queues a decision's spans, under the caller's traceparent if it sent one. They hold no prompt
// text. It never blocks: when the collector falls behind, spans are dropped.
func (e *Exporter) Export(d router.Decision) {
	d = d.Redacted()
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": d.Traceparent})
	// The names follow OpenTelemetry's conventions for generative AI.
	ctx, span := e.tracer.Start(parent, strings.TrimSpace("chat "+cmp.Or(d.Route, d.Model)), trace.WithTimestamp(d.Time), trace.WithSpanKind(trace.SpanKindClient))
	defer span.End(trace.WithTimestamp(d.Time.Add(d.Total)))
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("gen_ai.operation.name", "chat"),
		attribute.String("gen_ai.request.model", cmp.Or(d.Route, d.Model)),
		attribute.String("gen_ai.response.model", d.Model),
		attribute.Int("gen_ai.usage.input_tokens", d.Tokens.Input),
		attribute.Int("gen_ai.usage.output_tokens", d.Tokens.Output),
		attribute.Int("http.response.status_code", d.Status),
		attribute.String("sooner.id", d.ID),
		attribute.String("sooner.outcome", string(d.Outcome)),
		attribute.String("sooner.reason", d.Reason),
		attribute.String("sooner.upstream", d.Upstream),
		attribute.Float64("sooner.first_token_seconds", d.FirstToken.Seconds()),
		attribute.Float64("sooner.latency_saved_seconds", d.LatencySaved.Seconds()),
	)
	if !d.CostSaved.Unknown {
		span.SetAttributes(attribute.Float64("sooner.cost_saved_dollars", d.CostSaved.USD))
	}
	if d.Error != "" {
		span.SetStatus(codes.Error, d.Error)
	}
	child := func(name string, start, took time.Duration) {
		_, s := e.tracer.Start(ctx, name, trace.WithTimestamp(d.Time.Add(start)))
		s.End(trace.WithTimestamp(d.Time.Add(start + took)))
	}
	var at time.Duration
	for name, took := range d.Stages.All {
		child(name, at, took)
		at += took
	}
	for _, step := range d.Steps {
		child(step.Name, step.Start, step.Took)
	}
}

// Close sends what is queued, for up to five seconds.
func (e *Exporter) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return e.provider.Shutdown(ctx)
}
