package front

import (
	"fmt"
	"net/http"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor"
)

func (f *Front) prioritize(op *operation) (any, error) {
	id := op.id()
	var change api.RequestChange
	op.decode(&change)
	if p := change.Priority; p == nil || *p < api.MinPriority || *p > api.MaxPriority {
		op.fail(`send {"priority": N}, with N from %d to %d`, api.MinPriority, api.MaxPriority)
	}
	if op.err != nil {
		return nil, op.err
	}
	return f.Async.Prioritize(id, op.owner, *change.Priority)
}

func (f *Front) clear(op *operation) (any, error) {
	id := op.id()
	if op.err != nil {
		return nil, op.err
	}
	return f.Async.Clear(id, op.owner)
}

func (f *Front) closeContext(op *operation) (any, error) {
	number := op.id()
	if op.err != nil {
		return nil, op.err
	}
	return f.Router.CloseContext(number)
}

func (f *Front) start(op *operation) (any, error) {
	var with struct {
		Arguments []string `json:"arguments"`
	}
	if op.decode(&with); op.err != nil {
		return nil, op.err
	}
	return f.Fleet.Start(op.ctx, op.parameter, with.Arguments)
}

func (f *Front) restart(op *operation) (any, error) {
	return f.application(op, f.Fleet.Restart(op.parameter))
}

func (f *Front) stopApplication(op *operation) (any, error) {
	drain := op.duration("timeout")
	if op.err != nil {
		return nil, op.err
	}
	return f.application(op, f.Fleet.StopApplication(op.ctx, op.parameter, drain))
}

func (f *Front) pause(op *operation) (any, error) { return f.setPaused(op, true, "pause") }
func (f *Front) resumeApplication(op *operation) (any, error) {
	return f.setPaused(op, false, "resume")
}

func (f *Front) setPaused(op *operation, paused bool, verb string) (any, error) {
	err := f.Router.Pause(op.parameter, paused)
	if err == nil {
		f.Monitor.Event(monitor.Event{Kind: monitor.Instruction, Application: op.parameter, Message: fmt.Sprintf("Told to %s %q", verb, op.parameter)})
	}
	return f.application(op, err)
}

func (f *Front) drain(op *operation) (any, error)        { return f.setBlocked(op, true) }
func (f *Front) resumeEngine(op *operation) (any, error) { return f.setBlocked(op, false) }

func (f *Front) setBlocked(op *operation, blocked bool) (any, error) {
	id := op.id()
	if op.err != nil {
		return nil, op.err
	}
	return f.Fleet.Block(id, blocked)
}

func (f *Front) stopEngine(op *operation) (any, error) {
	id, drain := op.id(), op.duration("timeout")
	if op.err != nil {
		return nil, op.err
	}
	return f.Fleet.Stop(op.ctx, id, drain)
}

func (f *Front) reload(*operation) (any, error) { return f.Broker.Reload() }

func (f *Front) shutdown(op *operation) (any, error) {
	timeout := op.duration("timeout")
	if op.err != nil {
		return nil, op.err
	}
	f.Broker.Shutdown(timeout)
	return struct{}{}, nil
}

func (f *Front) trap(op *operation) (any, error) {
	results, err := f.Monitor.TestTrap(op.ctx)
	if err != nil {
		return nil, api.Refused(api.Conflict, "%v", err)
	}
	return api.Page[api.TrapResult]{Items: results}, nil
}

const backupType = "application/octet-stream"

func (f *Front) backup(*operation) (any, error) {
	if status := f.Messages.Status(); !status.Available {
		return nil, api.Refused(api.StoreUnavailable, "the store is not open (%s); try again later", status.Error)
	}
	f.Monitor.Event(monitor.Event{Kind: monitor.Instruction, Message: "Told to make a backup"})
	return response{status: http.StatusOK, header: ownHeader(backupType), write: f.Broker.Backup}, nil
}
