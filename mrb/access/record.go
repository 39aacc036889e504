package access

import (
	"net/netip"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access/login"
)

// This file is what the audit log is told of callers.

// A good login is recorded once a minute for each address, since HTTP repeats it with every request.
const (
	repeatSeconds = 60
	maxRecorded   = 10_000
)

type arrival struct {
	login.Account
	from netip.Addr
}

func (r *Rules) recordLogin(v *verdict, from netip.Addr, err error) {
	if !r.Audit.Wants(audit.Logins) || err == nil && r.repeats(arrival{v.account, from}) {
		return
	}
	record := audit.Record{Category: audit.Logins, Action: "login", User: v.account.User, Authenticator: v.account.Authenticator, Address: from.String()}
	if err != nil {
		record.Outcome = "failed: " + err.Error()
		if record.User = "(unknown)"; v.claimed {
			record.User = v.name // any other may be a password in the wrong field
		}
	}
	_ = r.Audit.Write(record) // a login changes nothing, so it is not refused for this
}

func (r *Rules) repeats(a arrival) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now().Unix()
	if now-r.recorded[a] < repeatSeconds {
		return true
	} else if len(r.recorded) >= maxRecorded {
		clear(r.recorded)
	}
	r.recorded[a] = now
	return false
}

// Record returns the audit record of the caller's action. It names only a verified user.
func (c *Caller) Record(category audit.Category, action, target string) audit.Record {
	record := audit.Record{Category: category, Action: action, Target: target, User: c.client.User, Authenticator: c.client.Authenticator, Address: c.Address.String()}
	for _, g := range c.groups {
		record.Groups = append(record.Groups, g.Name)
	}
	return record
}

// Denied records a refusal, and returns it.
func (c *Caller) Denied(action, target string, err *api.Error) *api.Error {
	if err != nil && c.rules.Audit.Wants(audit.Logins) {
		record := c.Record(audit.Logins, action, target)
		record.Outcome, record.Detail = audit.Denied, err.Detail
		_ = c.rules.Audit.Write(record) // it is refused already
	}
	return err
}

// LogsPublish reports whether LogPublish has the topic, or the queue of a delivery.
func (c *Caller) LogsPublish(name string) bool {
	return c.first(func(g *group) bool { return overlaps(g.LogPublish, name) }) != nil
}

// LogsAcknowledge is LogsPublish for LogAcknowledge. With "*", it reports whether that has anything.
func (c *Caller) LogsAcknowledge(name string) bool {
	return c.first(func(g *group) bool { return overlaps(g.LogAcknowledge, name) }) != nil
}

// CountPublish adds a message to the usage of the group that has allowed it.
func (c *Caller) CountPublish(topic, queue string, size int64) {
	var g *group
	if topic != "" {
		g = c.publisher(topic)
	} else if g = c.deliverer(queue); g == nil {
		g = c.keeper()
	}
	m := c.meterOf(g)
	m.Add(audit.Published, 1)
	m.Add(audit.Bytes, size)
}

// CountAcknowledged adds to the usage of the group that lets the caller have queues.
func (c *Caller) CountAcknowledged(n int) { c.meterOf(c.keeper()).Add(audit.Acknowledged, int64(n)) }

func (c *Caller) meterOf(g *group) *audit.Meter {
	if g == nil {
		return c.rules.ungrouped
	}
	return g.meter
}
