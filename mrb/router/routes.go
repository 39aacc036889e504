package router

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"net/url"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/filters"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/names"
	"github.com/mrb-broker/mrb/internal/nudge"
	"github.com/mrb-broker/mrb/mrb/dispatch"
)

// maxApplications bounds the names that engines started by hand can add.
const maxApplications = 10000

// Route is how requests reach an application. It does not change.
type Route struct {
	Name           string
	Prefix         []byte // its path on BrokerPort
	ControlHeaders bool
	Cookie         string // the sticky cookie's name, or ""

	app      *dispatch.Application
	priority int
	process  bool
}

// Route finds an application by name. It takes no lock.
func (r *Router) Route(name []byte) (*Route, *api.Error) {
	routes := *r.routes.Load()
	route := routes[string(name)]
	if route == nil {
		route = routes[names.Key(string(name))]
	}
	switch {
	case route == nil:
		return nil, api.Refused(api.AppNotFound, "there is no application %.100q; check the name against mgrb.ini, or run: mrb query applications", name)
	case route.process:
		return route, api.Refused(api.AppNotFound, "%q has Kind = process, and takes no requests", route.Name)
	}
	return route, nil
}

// Prepare looks up the names in cfg's clients map, and returns the step that applies cfg.
func (r *Router) Prepare(ctx context.Context, cfg *ini.Config) (commit func()) {
	clients := r.resolveClients(ctx, cfg.ClientsMap)
	return func() {
		now := r.lock()
		defer r.unlock()
		r.cfg = cfg
		r.history.Resize(cfg.ReqHistorySize)
		routes := map[string]*Route{}
		for _, app := range cfg.Applications {
			r.addRoute(routes, app, now)
		}
		for key, a := range r.apps {
			switch {
			case routes[key] != nil || a.Removed():
			case hasEngineByHand(a):
				r.addRoute(routes, r.cfg.Undeclared(a.Name), now)
			default:
				r.dispatcher.Remove(a, now)
			}
		}
		r.routes.Store(&routes)
		r.clients.Store(clients)
		r.dispatcher.Configure(dispatch.Settings{
			Policy: cfg.LoadBalancing, QueueMaxSize: cfg.QueueMaxSize, FloatingLicense: cfg.FloatingLicense,
			BrokerTimeout: cfg.BrokerTimeout, RequesterTimeout: cfg.RequesterTimeout,
			ContextTimeout: cfg.ContextTimeout, MaxContexts: cfg.MaxContexts,
		}, now)
		for _, s := range r.seats {
			r.dispatcher.SetStanding(&s.engine, r.standing(&s.Offer), now)
		}
	}
}

func hasEngineByHand(a *dispatch.Application) bool {
	for _, e := range a.Engines() {
		if e.Seat.(*seat).ByHand {
			return true
		}
	}
	return false
}

// declare adds the route of an application that mgrb.ini does not have. The router is locked.
func (r *Router) declare(name string, now time.Duration) error {
	if len(r.apps) >= maxApplications {
		return api.Refused(api.Conflict, "the broker knows %d applications, which is its limit", len(r.apps))
	}
	routes := maps.Clone(*r.routes.Load())
	r.addRoute(routes, r.cfg.Undeclared(name), now)
	r.routes.Store(&routes)
	return nil
}

func (r *Router) addRoute(routes map[string]*Route, app *ini.Application, now time.Duration) {
	settings := dispatch.AppSettings{OwnQueue: app.OwnQueue, QueueMaxSize: app.QueueMaxSize, StartTimeout: app.StartTimeout}
	if r.cfg.EnableFilters {
		settings.Filters = filters.NewPlan(app.Filters, r.cfg.AllowReserve)
	}
	if app.Kind != ini.Command { // there it ends the run, and not the engine
		settings.MaxRunTime = app.MaxRunTime
	}
	key := names.Key(app.Name)
	if a := r.apps[key]; a != nil {
		a.Name = app.Name
		r.dispatcher.Tune(a, settings, now)
	} else {
		r.apps[key] = r.dispatcher.Add(app.Name, settings)
		r.dispatcher.SetBacklog(r.apps[key], r.parked[key])
		delete(r.parked, key)
	}
	route := &Route{
		Name: app.Name, Prefix: []byte("/apps/" + url.PathEscape(app.Name)), ControlHeaders: app.ControlHeaders,
		app: r.apps[key], priority: app.LoadBalancingPriority, process: app.Kind == ini.Process,
	}
	if app.Sticky {
		// One cookie per application, for the whole site: a proxy in front may change the path.
		route.Cookie = fmt.Sprintf("mrb_%08x", crc32.ChecksumIEEE([]byte(key)))
	}
	routes[key], routes[app.Name] = route, route
}

// application finds an application that has not been removed. The router is locked.
func (r *Router) application(name string) (*dispatch.Application, error) {
	route, err := r.Route([]byte(name))
	if route == nil {
		return nil, err
	}
	return route.app, nil
}

// Pause holds an application's requests in the queue, or lets them run again.
func (r *Router) Pause(name string, paused bool) error {
	now := r.lock()
	defer r.unlock()
	a, err := r.application(name)
	if err == nil {
		r.dispatcher.Pause(a, paused, now)
		nudge.Send(r.wanted)
	}
	return err
}
