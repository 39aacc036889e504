package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

func (c *cli) showEngines(ctx context.Context, admin *client.Admin, q client.Query) error {
	page, err := admin.Engines(ctx, q)
	if err != nil {
		return err
	}
	heading := row{"ID", "APPLICATION", "HOST", "PID", "STATE", "FOR", "BUSY", "SERVED", "FAILED", "AVERAGE", "CPU", "MEMORY"}
	return printPage(c, page, heading, func(e api.Engine) row {
		host, state, cpu, memory := e.Host, string(e.State), "", ""
		if e.Origin == api.Address {
			host = e.Address
		}
		if e.Sidelined {
			state += ",sidelined"
		}
		if e.MemoryBytes > 0 {
			cpu, memory = fmt.Sprintf("%.0f%%", e.CPUPercent), fmt.Sprintf("%.1fM", float64(e.MemoryBytes)/(1<<20))
		}
		return row{e.ID, e.Application, host, unlessZero(e.PID), state, age(e.Since), outOf(e.Busy, e.Threads),
			e.Served, e.Failed, milliseconds(e.AverageMS), cpu, memory}
	})
}

func (c *cli) showApplications(ctx context.Context, admin *client.Admin, q client.Query) error {
	page, err := admin.Applications(ctx, q)
	if err != nil {
		return err
	}
	heading := row{"NAME", "KIND", "STATE", "READY", "MAX", "BUSY", "PENDING", "OLDEST", "SERVED", "RESTARTS", "LAST EXIT"}
	return printPage(c, page, heading, func(a api.Application) row {
		oldest, exit := "", ""
		if a.Pending > 0 {
			oldest = milliseconds(a.OldestWaitMS)
		}
		if a.LastExit != nil {
			exit = fmt.Sprintf("%s ago: %s", age(a.LastExit.Time), a.LastExit.Reason)
		}
		return row{a.Name, a.Kind, stateOf(a), outOf(a.Ready, a.Engines), unlessZero(a.MaxEngines), outOf(a.Busy, a.Threads),
			a.Pending, oldest, a.Served, a.Restarts, exit}
	})
}

// stateOf says in a word what an operator most needs to know of a.
func stateOf(a api.Application) string {
	switch {
	case a.Paused:
		return "paused"
	case a.CrashLoop:
		return "crash_loop"
	case a.Ready > 0:
		return "ready"
	case a.Engines > 0 || a.NextStart != nil:
		return "not_ready"
	case a.MaxEngines > 0:
		return "on_demand"
	}
	return "stopped"
}

func (c *cli) showQueue(ctx context.Context, admin *client.Admin, q client.Query) error {
	page, err := admin.Queue(ctx, q)
	if err != nil {
		return err
	}
	heading := row{"ID", "APPLICATION", "PRIORITY", "STATUS", "WAITING_FOR", "ENGINE", "WAIT", "RUN", "CLIENT", "PROGRAM"}
	return printPage(c, page, heading, func(r api.Request) row {
		return row{r.ID, r.Application, r.Priority, r.Status, r.WaitingFor, unlessZero(r.Engine),
			milliseconds(r.WaitMS), runTime(r), requester(r.User, r.Client), r.Program}
	})
}

func (c *cli) showLog(ctx context.Context, admin *client.Admin, q client.Query) error {
	page, err := admin.Log(ctx, q)
	if err != nil {
		return err
	}
	heading := row{"ID", "ARRIVED", "APPLICATION", "STATUS", "RESULT", "ENGINE", "WAIT", "RUN", "CLIENT", "PROGRAM"}
	return printPage(c, page, heading, func(r api.Request) row {
		result := unlessZero(r.HTTPStatus)
		if r.Error != nil {
			result = r.Error.Name
		}
		return row{r.ID, r.Arrived.Local().Format(time.TimeOnly), r.Application, r.Status, result, unlessZero(r.Engine),
			milliseconds(r.WaitMS), runTime(r), requester(r.User, r.Client), r.Program}
	})
}

func (c *cli) showContexts(ctx context.Context, admin *client.Admin, q client.Query) error {
	page, err := admin.Contexts(ctx, q)
	if err != nil {
		return err
	}
	heading := row{"NUMBER", "APPLICATION", "ENGINE", "REQUEST", "PENDING", "SERVED", "AGE", "IDLE", "CLIENT"}
	return printPage(c, page, heading, func(x api.Context) row {
		return row{x.Number, x.Application, unlessZero(x.Engine), unlessZero(x.Request), x.Pending, x.Served,
			age(x.Opened), milliseconds(x.IdleMS), requester(x.User, x.Client)}
	})
}

func (c *cli) showLoad(ctx context.Context, admin *client.Admin, q client.Query) error {
	l, err := admin.Load(ctx, q.Application)
	if err != nil {
		return err
	}
	return c.printRecord(l, []row{
		{"Broker", l.Broker}, {"Application", l.Application}, {"Up", age(l.Started)},
		{"Engines", l.Engines}, {"Threads", l.Threads},
		{"Total", l.Total}, {"Pending", l.Pending}, {"Executing", l.Executing},
		{"Completed", l.Completed}, {"Failed", l.Failed}, {"Cleared", l.Cleared},
		{"Average wait", milliseconds(l.AverageWaitMS)}, {"Average run", milliseconds(l.AverageRunMS)},
	})
}

func (c *cli) showRequest(ctx context.Context, admin *client.Admin, request string) error {
	id, err := parseID("a request", request)
	if err != nil {
		return err
	}
	r, err := admin.Request(ctx, id)
	if err != nil {
		return err
	}
	var ahead, failure any = "", ""
	if r.Ahead != nil {
		ahead = *r.Ahead
	}
	if r.Error != nil {
		failure = r.Error
	}
	return c.printRecord(r, []row{
		{"Request", r.ID}, {"Application", r.Application}, {"Program", r.Method + " " + r.Program},
		{"Client", requester(r.User, r.Client)}, {"Priority", r.Priority}, {"Filter", r.Filter}, {"Context", unlessZero(r.Context)},
		{"Arrived", clock(r.Arrived)}, {"Status", r.Status}, {"Waiting for", string(r.WaitingFor)}, {"Ahead", ahead},
		{"Engine", unlessZero(r.Engine)}, {"Wait", milliseconds(r.WaitMS)}, {"Run", runTime(r)},
		{"HTTP status", unlessZero(r.HTTPStatus)}, {"Error", failure},
	})
}

func (c *cli) showStore(ctx context.Context, admin *client.Admin) error {
	s, err := admin.Store(ctx)
	if err != nil {
		return err
	}
	if !s.Available {
		return c.printRecord(s, []row{{"State", "unavailable"}, {"Error", s.Error}})
	}
	state := "accepting"
	if !s.Accepting {
		state = "full"
	}
	use := func(used, most int64) string {
		return fmt.Sprintf("%s of %s (%.0f%%)", bytesText(used), bytesText(most), 100*float64(used)/float64(most))
	}
	return c.printRecord(s, []row{
		{"State", state}, {"Size", use(s.Bytes, s.MaxBytes)}, {"Memory", use(s.MemoryBytes, s.MaxMemory)},
		{"Queues", s.Queues}, {"Messages", s.Messages}, {"Results", s.Results}, {"Dead letters", s.Dead},
	})
}

// printRecord prints v with --json, and otherwise those of its named fields that have a value.
func (c *cli) printRecord(v any, fields []row) error {
	if c.json {
		return c.printJSON(v)
	}
	return c.printTable(slices.DeleteFunc(fields, func(field row) bool { return field[1] == "" }))
}

func outOf(part, whole int) string { return fmt.Sprintf("%d/%d", part, whole) }

func runTime(r api.Request) string {
	if r.Engine == 0 {
		return ""
	}
	return milliseconds(r.RunMS)
}

func requester(user, address string) string {
	if user == "" || user == address {
		return address
	}
	return user + "@" + address
}
