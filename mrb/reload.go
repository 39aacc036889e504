package mrb

import (
	"cmp"
	"context"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor"
	"github.com/mrb-broker/mrb/mrb/access"
)

// Reload applies mgrb.ini wholly or not at all, and waits for the rolls that this begins.
func (b *broker) Reload() (api.Reloaded, error) {
	changes, wait, err := b.beginReload()
	if err != nil {
		b.event(monitor.ReloadFailed, "Not reloaded, so the old configuration holds: %s", api.AsError(err).Detail)
		return changes, err
	}
	list := func(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }
	b.event(monitor.Reloaded, "Reloaded. Added: %s. Removed: %s. To roll: %s", list(changes.Added), list(changes.Removed), list(changes.Rolled))
	return changes, wait()
}

// reloadBySignal is never refused for want of an audit log, since it may be what mends that.
func (b *broker) reloadBySignal() {
	_ = b.record("reload", "by a signal", nil)
	if _, err := b.Reload(); err != nil {
		_ = b.record("reload", "by a signal", err)
	}
}

// beginReload has every part prepare from the new configuration, and then all commit.
func (b *broker) beginReload() (changes api.Reloaded, wait func() error, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopping.Load() {
		return changes, nil, errShuttingDown()
	}
	// A file that was there at the start must still be: its absence is no wish for the defaults.
	cfg, err := ini.Load(b.cfg.Path)
	if err == nil {
		err = cfg.CheckReload(b.cfg)
	}
	var commitCerts func()
	if err == nil {
		commitCerts, err = b.certs.Prepare(cfg.TLS)
	}
	var rules *access.Rules
	if err == nil {
		rules, err = access.New(cfg, b.sources, b.rules)
	}
	var commitAudit, abortAudit, commitMonitor func()
	if err == nil {
		commitAudit, abortAudit, err = b.audit.Prepare(cfg)
	}
	if err == nil {
		if commitMonitor, _, err = b.monitor.Prepare(cfg); err != nil {
			abortAudit()
		}
	}
	if err != nil {
		return changes, nil, api.Refused(api.ConfigInvalid, "%v", err)
	}
	commitRouter := b.router.Prepare(context.Background(), cfg)
	commitMonitor()
	commitCerts()
	commitAudit()
	b.rules = rules
	changes, wait = b.apply(cfg, commitRouter)
	return changes, wait, nil
}

// apply commits a configuration. Routes come before the engines that need them.
func (b *broker) apply(cfg *ini.Config, commitRouter func()) (api.Reloaded, func() error) {
	b.cfg = cfg
	for _, warning := range cfg.Warnings {
		b.monitor.Logger().Warn().Msg(warning)
	}
	b.front.ReviewTLS()
	b.front.Configure(cfg, b.rules)
	b.core.Configure(storeSettings(cfg, b.rules))
	commitRouter()
	return b.fleet.Apply(cfg)
}
