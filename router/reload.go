package router

import (
	"errors"

	"github.com/sooner-llm/sooner/internal/wait"
)

// Reload replaces the settings. Requests in progress finish under the old ones, and an error leaves
// those in force. DataDir, MaxLag, LogPrompts and the embedder cannot change, and the Store, Logger,
// Transport and Now stay as they were. A route that audits had tightened starts afresh.
func (r *Router) Reload(c Config) error {
	r.reloading.Lock()
	defer r.reloading.Unlock()
	old := r.settings.Load()
	c.Store = old.Store
	set, err := newSettings(c, old)
	if err != nil {
		return err
	}
	was, now := old.Semantic, c.Semantic
	if c.DataDir != old.DataDir || set.MaxLag != old.MaxLag || c.LogPrompts != old.LogPrompts || now.Model != was.Model || now.URL != was.URL || now.APIKey != was.APIKey {
		return errors.New("data_dir, max_lag, log_prompts and the embedder change only at a restart")
	}
	if err := r.recorder.open(c.Record, r.log); err != nil {
		return err
	}
	set.Semantic.Embedder = was.Embedder
	if sem := r.cache.semantic.Load(); sem != nil {
		set.embedExamples(r.background.ctx, sem)
	}
	r.settings.Store(set)
	r.cache.resize(set.capacity())
	wait.Nudge(r.embedder.backlog)
	return nil
}
