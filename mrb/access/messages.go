package access

import (
	"cmp"
	"slices"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
)

// This file is the rights to topics, queues and labels.

func overlaps(patterns []string, topic string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return names.Overlap(pattern, topic) })
}

func (g *grant) publisher(topic string) *group {
	return g.first(func(g *group) bool { return overlaps(g.CanPublish, topic) })
}

func (g *grant) deliverer(queue string) *group {
	return g.first(func(g *group) bool { return overlaps(g.CanDeliver, queue) })
}

func (g *grant) subscriber(topic string) *group {
	return g.first(func(g *group) bool { return overlaps(g.CanSubscribe, topic) })
}

// keeper is the first group that lets the client have queues.
func (g *grant) keeper() *group {
	return g.first(func(g *group) bool { return len(g.CanSubscribe) > 0 })
}

func (g *grant) holds(label string) bool {
	if label == "" {
		return true
	}
	set, err := api.ParseLabel(label)
	return err == nil && ini.Labels(set)&^g.labels == 0
}

// MayPublish returns an error unless the caller may publish to the topic.
func (p Permit) MayPublish(topic string) *api.Error {
	return p.require("CanPublish for the topic ", topic, func(g *grant) bool { return g.publisher(topic) != nil })
}

// MayDeliver returns an error unless the caller may deliver to a queue that is not its own.
func (p Permit) MayDeliver(queue string) *api.Error {
	return p.require("CanDeliver for the queue ", queue, func(g *grant) bool { return g.deliverer(queue) != nil })
}

// MayLabel returns an error unless the caller may put the label on a message.
func (p Permit) MayLabel(label string) *api.Error {
	if p.Confined && !p.holds(label) {
		return api.Refused(api.AccessDenied, "a publisher may apply only its own labels, and [ACCESS_LABELS] does not give it all of %s", quote(label))
	}
	return nil
}

// MayDeclare returns an error unless the caller may have such a queue. It fills in the default storage.
func (p Permit) MayDeclare(spec *api.QueueSpec) (err *api.Error) {
	if !p.Confined {
		return nil
	}
	guaranteed := func(g *grant) bool {
		return g.first(func(g *group) bool { return len(g.CanSubscribe) > 0 && g.Storage == api.Guaranteed }) != nil
	}
	if !guaranteed(&p.grant) {
		spec.Storage = cmp.Or(spec.Storage, api.Volatile)
	}
	if spec.Storage == api.Guaranteed {
		err = p.require("CanSubscribe with the Storage ", api.Guaranteed, guaranteed)
	}
	for _, s := range spec.Subscriptions {
		if err == nil {
			err = p.require("CanSubscribe for the topic ", s.Topic, func(g *grant) bool { return g.subscriber(s.Topic) != nil })
		}
	}
	if err == nil && spec.Application != "" {
		err = p.MayCall(spec.Application)
	}
	return err
}

// Client is the owner of what the caller makes. It is nil for one who acts as the supervisor.
func (p Permit) Client() *api.Client {
	if p.Confined || p.client.Authenticator == byEngine {
		return new(p.client)
	}
	return nil
}

// Sees reports whether the caller may know of a queue or a transaction with this owner.
func (p Permit) Sees(owner *api.Client) bool { return !p.Confined || p.client.Is(owner) }

// MayUse returns an error unless the caller may use a queue that it Sees. The queue is filled by the
// groups that its owner was in when it declared it, so each of those must admit the caller as it has come now.
func (p Permit) MayUse(queue string, owner *api.Client) *api.Error {
	if !p.Confined {
		return nil
	}
	filled := p.rules.ownerGrant(owner)
	return p.require("CanSubscribe for the queue ", queue, func(g *grant) bool {
		return g.keeper() != nil && filled.first(func(f *group) bool { return len(f.CanSubscribe) > 0 && !slices.Contains(g.groups, f) }) == nil
	})
}

func (r *Rules) ownerGrant(owner *api.Client) *grant {
	g, known := r.grants.Load(*owner)
	if !known {
		g, _ = r.grants.LoadOrStore(*owner, new(r.grantOf(*owner)))
	}
	return g.(*grant)
}

// Takes reports whether the owner's queue, which feeds the application if that is not "",
// may have a message now. The topic of a delivery is "".
func (r *Rules) Takes(owner *api.Client, application, topic, label string) bool {
	if !r.HasGroups() {
		return owner.Authenticator == byEngine
	}
	g := r.ownerGrant(owner)
	return (topic == "" && g.keeper() != nil || topic != "" && g.subscriber(topic) != nil) && g.holds(label) &&
		(application == "" || !r.claimed.has(application) || g.caller(application) != nil)
}
