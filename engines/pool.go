package engines

import (
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/monitor"
)

// pool is the engines that come from one entry, or from one of Addresses.
type pool struct {
	app    *application
	key    string // stays the same across reloads
	entry  ini.Entry
	recipe *recipe // for the next engine
	want   *recipe // what mgrb.ini says; it differs during a roll, and after one that stopped

	owed    []order // starts that wait for their time
	threads int     // of its last engine
	attempt int     // failures in a row, for starts on demand
	due     time.Time

	turn   chan struct{} // held while an engine is replaced, so that the others serve
	rolls  int           // ordered, and not done
	stops  int           // by an operator or a reload; each ends the rolls that were ordered before it
	shrunk bool          // its entry starts fewer engines than it did, and no roll has acted on that
	recall *recall       // waits for the next engine that is lent
}

// recipe is all that goes into an engine at its start. An engine whose recipe is
// no longer its pool's is out of date.
type recipe struct {
	Origin     api.Origin
	Kind       ini.Kind
	Command    []string
	WorkDir    string
	User       string
	Env        []string
	Address    string // of the HTTP server, or of the loader
	RemoteName string
	TLS        bool // to the loader

	Threads, MaxThreads, MaxRequests int
	ReadyPath, ContentType           string
	KeepAlive, MaxRunTime            time.Duration
	Stream                           bool
	MaxOutputSize                    int64
}

// order is one engine to start.
type order struct {
	recipe    *recipe // nil for the pool's
	permanent bool    // never retired for being idle
	arguments []string
	borrower  string  // the broker that it is lent to
	trial     bool    // a failure to start is the business of whoever ordered it, and not the watchdog's
	replaces  *engine // of a trial: the engine that stays, or comes back, if it fails
	attempt   int     // engines before it that failed in a row
	due       time.Time
}

// plans returns what each of an application's pools is made from.
func plans(app *ini.Application) (pools []pool) {
	base := recipe{
		Kind: app.Kind, Threads: app.Threads, MaxThreads: app.MaxThreads, MaxRequests: app.MaxRequests,
		ReadyPath: app.ReadyPath, KeepAlive: app.KeepAlive, ContentType: app.ContentType, Stream: app.Stream,
		MaxOutputSize: app.MaxOutputSize,
	}
	for _, entry := range app.Entries {
		r, key := base, "local"
		if entry.Loader == "" {
			r.Origin, r.Command, r.WorkDir, r.User, r.Env = api.Spawned, entry.Command, entry.WorkDir, entry.User, app.Env
		} else {
			r, key = recipe{Origin: api.Remote, Address: entry.Loader, RemoteName: entry.RemoteName, TLS: entry.TLS, MaxRequests: app.MaxRequests}, "loader "+entry.Loader
		}
		if r.Kind == ini.Command {
			r.MaxRunTime = app.MaxRunTime
		}
		pools = append(pools, pool{key: key, entry: entry, want: &r})
	}
	for _, address := range app.Addresses {
		r := base
		r.Origin, r.Address, r.MaxRequests = api.Address, address, 0
		pools = append(pools, pool{key: "address " + address, entry: ini.Entry{Start: 1}, want: &r})
	}
	return pools
}

// serving returns the pool's engines that are not on their way out, oldest first.
func (p *pool) serving() []*engine {
	return slices.DeleteFunc(slices.Clone(p.app.engines), func(e *engine) bool { return e.pool != p || e.retiring() })
}

// permanent counts the engines that the pool keeps, or is about to start, whatever the demand.
func (p *pool) permanent() (n int) {
	for _, e := range p.app.engines {
		if e.pool == p && (e.heir != nil && e.heir.permanent || e.permanent && !e.retiring() && !e.covered) {
			n++
		}
	}
	for _, o := range p.owed {
		if o.permanent {
			n++
		}
	}
	return n
}

// hasRoom reports whether the entry's maximum lets another engine start.
func (p *pool) hasRoom() bool {
	engines := len(p.app.engines)
	for _, other := range p.app.pools {
		engines += len(other.owed)
	}
	return engines < p.entry.Max
}

// calm ends the pool's back-off. The fleet is locked.
func (f *Fleet) calm(p *pool) {
	if p.attempt >= loopLength {
		f.event(monitor.CrashLoopEnded, p.app, "%q has left its crash loop", p.app.Name)
	}
	p.attempt, p.due = 0, time.Time{}
}

// The back-off of a crash loop. The first restart is at once.
const (
	firstDelay = 100 * time.Millisecond
	lastDelay  = 10 * time.Second
	stableAge  = 10 * time.Second // an engine that has been ready this long ends the loop
	loopLength = 3                // failures in a row that are called a crash loop
)

func backOff(attempt int) time.Duration {
	if attempt < 2 {
		return 0
	}
	return min(firstDelay<<min(attempt-2, 16), lastDelay)
}
