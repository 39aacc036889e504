package router

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// This file is the Router as the fleet's engines.Dispatcher.

// seat is an attached engine.
type seat struct {
	engines.Offer
	router     *Router
	engine     dispatch.Engine
	headerLine string // Mrb-Engine
	cookie     string
}

// Attach makes a ready engine take requests.
func (r *Router) Attach(o engines.Offer) (engines.Seat, error) {
	s := &seat{Offer: o, router: r, headerLine: fmt.Sprintf("%s: %d\r\n", api.HeaderEngine, o.ID), cookie: rand.Text()}
	now := r.lock()
	defer r.unlock()
	a, err := r.application(o.Application)
	if err != nil && o.ByHand {
		if err = r.declare(o.Application, now); err == nil {
			a, err = r.application(o.Application)
		}
	}
	if err != nil {
		return nil, err
	}
	s.engine = dispatch.Engine{
		ID: o.ID, App: a, Threads: o.Threads, MaxThreads: o.MaxThreads, MaxRequests: o.MaxRequests,
		Supervised: o.Supervised, Lent: o.Lent, Seat: s, Standing: r.standing(&o),
	}
	r.seats[o.ID], r.sticky[s.cookie] = s, s
	r.dispatcher.Attach(&s.engine, now)
	return s, nil
}

// standing places an engine by the configuration. The router is locked.
func (r *Router) standing(o *engines.Offer) dispatch.Standing {
	isHost := func(name string) bool {
		return slices.ContainsFunc(o.Hosts, func(host string) bool { return names.Key(host) == names.Key(name) })
	}
	s := dispatch.Standing{Priority: cmp.Or(o.Priority, 1), Rank: slices.IndexFunc(r.cfg.EnginesPriority, isHost)}
	if route, _ := r.Route([]byte(o.Application)); route != nil {
		s.Priority = cmp.Or(o.Priority, route.priority)
	}
	if s.Rank < 0 {
		s.Rank = len(r.cfg.EnginesPriority)
	}
	if i := slices.IndexFunc(r.cfg.ClientsMap, func(line ini.ServerClients) bool { return isHost(line.Server) }); i >= 0 {
		s.Server = names.Key(r.cfg.ClientsMap[i].Server)
	}
	return s
}

// with runs f, under the lock, on an application that may have been removed.
func (r *Router) with(name string, f func(a *dispatch.Application, now time.Duration)) {
	key := names.Key(name)
	now := r.lock()
	defer r.unlock()
	if a := r.apps[key]; a != nil {
		f(a, now)
	}
}

// Demand returns how many more engines of so many threads the waiting requests could use.
func (r *Router) Demand(application string, threads int) (n int) {
	r.with(application, func(a *dispatch.Application, _ time.Duration) { n = a.Demand(threads) })
	return n
}

// Wanted is signalled when Demand may have risen.
func (r *Router) Wanted() <-chan struct{} { return r.wanted }

// SetSupply records what the fleet can do for the application.
func (r *Router) SetSupply(application string, s engines.Supply) {
	r.with(application, func(a *dispatch.Application, _ time.Duration) { a.SetSupply(dispatch.Supply(s)) })
}

// RefuseWaiting ends the application's waiting requests.
func (r *Router) RefuseWaiting(application string, err *api.Error) {
	r.with(application, func(a *dispatch.Application, now time.Duration) { r.dispatcher.RefuseWaiting(a, err, now) })
}

// DrainSpare drains, and returns, those of one application's seats that have not been needed for idle.
func (r *Router) DrainSpare(seats []engines.Seat, idle time.Duration) (spare []engines.Seat) {
	candidates := make([]*dispatch.Engine, len(seats))
	for i, s := range seats {
		candidates[i] = &s.(*seat).engine
	}
	now := r.lock()
	defer r.unlock()
	for _, e := range r.dispatcher.DrainSpare(candidates[0].App, candidates, idle, now) {
		spare = append(spare, e.Seat.(*seat))
	}
	return spare
}

func (s *seat) SetDraining(draining bool) {
	s.router.dispatcher.SetDraining(&s.engine, draining, s.router.lock())
	s.router.unlock()
}

func (s *seat) SetReachable(reachable bool) {
	s.router.dispatcher.SetReachable(&s.engine, reachable, s.router.lock())
	s.router.unlock()
}

func (s *seat) Detach() {
	r := s.router
	r.dispatcher.Detach(&s.engine, r.lock())
	delete(r.seats, s.ID)
	delete(r.sticky, s.cookie)
	r.unlock()
}

func (s *seat) Activity() engines.Activity {
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	e := &s.engine
	return engines.Activity{EngineLoad: e.Load(), Drained: e.Drained(), Overdue: e.Overdue(), Reachable: e.Reachable()}
}
