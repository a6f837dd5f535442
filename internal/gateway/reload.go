package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/config"
)

// Reload reads the settings again, and applies all that can change while the replica
// serves, or else none. It logs the outcome, and returns it as one line for the operator.
func (g *Gateway) Reload(ctx context.Context) (string, error) {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	changed, restart, err := g.reload(ctx)
	if err != nil {
		g.log.Error().Err(err).Msg("not reloaded")
		return "", fmt.Errorf("nothing was changed: %w", err)
	}
	g.log.Info().Strs("changed", changed).Msg("reloaded")
	said := "Reloaded. Changed: " + strings.Join(changed, ", ") + "."
	if len(changed) == 0 {
		said = "Reloaded, with nothing to change. Flags and variables are read only at the start, and win over the file."
	}
	if len(restart) > 0 {
		g.log.Warn().Strs("settings", restart).Msg("some changes need a restart")
		said += " These need a restart: " + strings.Join(restart, ", ") + "."
	}
	return said, nil
}

func (g *Gateway) reload(ctx context.Context) (changed, restart []string, err error) {
	if g.options.Reread == nil || g.stopping.Load() {
		return nil, nil, errors.New("this pvegate is stopping, or has no settings to read")
	}
	next, err := g.options.Reread()
	if err != nil {
		return nil, nil, err
	}
	_, restart = g.options.Settings.Changes(next)
	changed, _ = g.settings.Load().Changes(next)
	next.DataDir = g.options.Settings.DataDir // The certificates that were seen first are kept there.

	// This is the last step that can fail.
	if changed, err = g.changeUpstreams(ctx, next, changed); err != nil {
		return nil, nil, err
	}
	g.apply(next)
	_ = g.Notifier.SetURLs(next.Notify) // It checks only what loading the settings has checked.
	if slices.Contains(changed, "log-level") {
		zerolog.SetGlobalLevel(next.LogLevel)
	}
	return changed, restart, nil
}

// apply puts the rules in force.
func (g *Gateway) apply(s config.Settings) {
	policy := policyOf(s, g.options.Tune)
	policy.Digests = map[string]string{}
	for name, value := range s.Rules() {
		policy.Digests[name] = g.Ledger.Digest([]byte(value))[:8]
	}
	g.settings.Store(&s)
	g.Ledger.SetPolicy(policy)
}
