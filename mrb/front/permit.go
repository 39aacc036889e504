package front

import (
	"cmp"
	"strings"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/audit"
	"github.com/mrb-broker/mrb/mrb/access"
)

// This file holds an operation to its caller's rights, and records it in the audit log.

// authorize refuses the operation unless the caller has its endpoint's right.
func (op *operation) authorize(from *peer, rules *access.Rules) (err *api.Error) {
	if op.permit, err = from.session.Permit(op.front.ctx, rules, from.show(), op.endpoint.right); err != nil {
		return op.denied(err)
	}
	op.owner, op.from = op.permit.Requests, sender{address: from.text}
	if op.permit.Address != from.address {
		op.from.address = op.permit.Address.String()
	}
	op.from.name = cmp.Or(op.permit.Publisher(), op.from.address)
	if op.from.key = cmp.Or(op.permit.Owner, op.from.name); op.endpoint.lasts {
		op.standing = from.standing()
	}
	return nil
}

func (op *operation) action() string { return op.endpoint.method + " " + op.endpoint.path }

// target is the path's parameter, without the secret of a result's location.
func (op *operation) target() string {
	if id, _, _ := strings.Cut(op.parameter, "-"); op.endpoint.right == access.Public {
		return id
	}
	return op.parameter
}

func (op *operation) denied(err *api.Error) *api.Error {
	if err == nil {
		return nil
	}
	return op.permit.Denied(op.action(), op.target(), err)
}

// perform runs the handler of an operation that is within its caller's own things, and on record.
func (op *operation) perform() (reply any, err error) {
	e, f := op.endpoint, op.front
	if name := f.names.of(op.parameter); e.right == access.MakeQueues {
		name.Lock()
		defer name.Unlock()
	} else if op.permit.Confined && op.parameter != "" && e.right != access.Send && !e.lasts {
		name.RLock()
		defer name.RUnlock()
	}
	if refusal := op.confine(op.permit); refusal != nil {
		return nil, op.denied(refusal)
	}
	if e.category == "" || e.category == audit.Messages { // those are recorded message by message
		return e.serve(f, op)
	}
	record := op.permit.Record(e.category, op.action(), op.target())
	if refusal := f.record(record); refusal != nil {
		return nil, refusal
	}
	reply, err = e.serve(f, op)
	f.recordFailure(err, record)
	return reply, err
}

// record returns an error if what is about to happen must be recorded, and cannot be.
func (f *Front) record(records ...audit.Record) *api.Error {
	for i, r := range records {
		if f.Audit.Write(r) != nil {
			refusal := api.Refused(api.AuditUnavailable, "[AUDIT] has Required, and the audit log cannot be written; see the broker's log")
			f.recordFailure(refusal, records[:i]...)
			return refusal
		}
	}
	return nil
}

// recordFailure says that what was recorded has not happened, unless err is nil.
func (f *Front) recordFailure(err error, records ...audit.Record) {
	for i := 0; err != nil && i < len(records); i++ {
		r := records[i]
		r.Outcome = "failed: " + api.AsError(err).Detail
		_ = f.Audit.Write(r) // there is nothing left to refuse
	}
}

// watch ends an operation that lasts when its caller loses the right to it.
func (op *operation) watch() (stop func()) {
	return op.front.guard(op.standing, op.target(), func(c *access.Caller) *api.Error {
		p, err := c.Permit(&op.standing.shown.Origin, op.endpoint.right)
		if err != nil {
			return err
		}
		return op.confine(p)
	}, func(err *api.Error) {
		op.revoked.Store(err)
		op.withdraw()
	})
}

// recordConnection is for a category that is off by default, so it costs one load.
func (c *conn) recordConnection(action string) {
	if log := c.front.Audit; log.Wants(audit.Connections) {
		_ = log.Write(audit.Record{Category: audit.Connections, Action: action, Target: c.LocalAddr().String(), Address: c.RemoteAddr().String()}) // it changes nothing
	}
}
