package router

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestAClockThatJumpsIsReportedOnce(t *testing.T) {
	var text strings.Builder
	var watch clockWatch
	for _, skew := range []time.Duration{0, time.Second, -3 * time.Hour, -3 * time.Hour, time.Hour} {
		watch.look(time.Now().Add(skew), slog.New(slog.NewTextHandler(&text, nil)))
	}
	if got := text.String(); strings.Count(got, "the clock has jumped") != 2 || !strings.Contains(got, "by=-3h") || !strings.Contains(got, "by=4h") {
		t.Error(got)
	}
}
