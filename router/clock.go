package router

import (
	"log/slog"
	"time"
)

// clockWatch tells of a clock that has jumped, which would otherwise show only as misses.
type clockWatch struct {
	wall   time.Time // without its monotonic reading
	steady time.Time
}

func (w *clockWatch) look(now time.Time, log *slog.Logger) {
	jump := now.Round(0).Sub(w.wall) - time.Since(w.steady)
	if !w.wall.IsZero() && jump.Abs() > time.Minute {
		log.Warn("sooner: the clock has jumped, or the machine slept: entries that now seem too old, or from the future, will miss", "by", jump.Round(time.Second))
	}
	w.wall, w.steady = now.Round(0), time.Now()
}
