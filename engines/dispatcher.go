package engines

import (
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/call"
)

// Dispatcher is what the fleet needs of the broker's queue. Nothing in it calls
// back into the fleet, which may hold its own lock.
type Dispatcher interface {
	// Attach makes a ready engine take requests.
	Attach(Offer) (Seat, error)
	// Demand returns how many more engines of so many threads the waiting requests could use.
	Demand(application string, threads int) int
	// Wanted is signalled when Demand may have risen.
	Wanted() <-chan struct{}
	// SetSupply tells the queue what the fleet can do for the application.
	SetSupply(application string, s Supply)
	// DrainSpare drains, and returns, those of the seats that have not been needed for idle.
	DrainSpare(seats []Seat, idle time.Duration) []Seat
	// RefuseWaiting ends the application's waiting requests.
	RefuseWaiting(application string, err *api.Error)
}

// Offer describes a ready engine.
type Offer struct {
	ID          uint64
	Application string
	Target      call.Target
	Threads     int
	MaxThreads  int
	Priority    int      // 0 for its application's
	Hosts       []string // every name of its host
	Supervised  bool
	ByHand      bool
	Lent        bool
	MaxRequests int

	// Notify is called when Activity has changed in a way that the fleet acts on. It must not block.
	Notify func()
	// ContextEnded, if set, is told of each of its contexts that closes. It must not block.
	ContextEnded func(id string)
}

// Supply is what the fleet can do for an application.
type Supply struct {
	Starting bool   // an engine is on its way
	CanGrow  bool   // another may start on demand
	Trouble  string // why its last engine ended
}

// Seat is an engine's place in the Dispatcher.
type Seat interface {
	SetDraining(bool)
	SetReachable(bool)
	Detach()
	Activity() Activity
}

// Activity is what the Dispatcher knows of an engine.
type Activity struct {
	api.EngineLoad
	Drained   bool // nothing is left that it should finish
	Overdue   bool // a request has passed MaxRunTime
	Reachable bool
}
