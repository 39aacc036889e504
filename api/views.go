package api

import (
	"strconv"
	"time"
)

// Page is one page of a list. Next, when set, is the cursor of the next page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// EngineState says whether an engine takes requests.
type EngineState string

// The states of an engine.
const (
	Starting     EngineState = "starting"
	Ready        EngineState = "ready"
	Draining     EngineState = "draining"     // finishes its work and takes no more
	Blocked      EngineState = "blocked"      // drained by an operator; waits for resume or stop
	Unresponsive EngineState = "unresponsive" // silent, or refusing connections
)

// Origin says who runs an engine.
type Origin string

// The origins of an engine.
const (
	Spawned Origin = "spawned" // this broker started it
	Remote  Origin = "remote"  // a loader started it for this broker
	Lent    Origin = "lent"    // this broker, as a loader, started it for another
	Address Origin = "address" // listed in Addresses
	ByHand  Origin = "by_hand" // it registered with the supervisor's rights
)

// Engine is an item of /api/engines.
type Engine struct {
	ID          uint64      `json:"id"`
	Application string      `json:"application"`
	Kind        string      `json:"kind"`
	Origin      Origin      `json:"origin"`
	Host        string      `json:"host"`
	Address     string      `json:"address,omitempty"` // of an HTTP engine
	PID         int         `json:"pid"`
	Slot        int         `json:"slot"`
	State       EngineState `json:"state"`
	Since       time.Time   `json:"since"` // of the state
	Started     time.Time   `json:"started"`
	CPUPercent  float64     `json:"cpu_percent"`  // of one core, with descendants
	MemoryBytes uint64      `json:"memory_bytes"` // resident, with descendants
	EngineLoad
}

// EngineLoad is what dispatch knows of an engine.
type EngineLoad struct {
	Threads    int     `json:"threads"`
	MaxThreads int     `json:"max_threads"` // above Threads only with FloatingLicense
	Busy       int     `json:"busy"`
	Peak       int     `json:"peak"`
	Served     uint64  `json:"served"`
	Failed     uint64  `json:"failed"` // of those served: lost, or answered with a server error
	Contexts   int     `json:"contexts"`
	Tunnels    int     `json:"tunnels"`
	AverageMS  float64 `json:"average_ms"`
	Priority   int     `json:"priority"`
	Sidelined  bool    `json:"sidelined"` // it keeps failing, or under policy A is slow
	Shares     []Share `json:"shares,omitempty"`
}

// Share is one filter's use of an engine. The remainder has no filter name.
type Share struct {
	Filter  string `json:"filter"`
	Threads int    `json:"threads"`
	Busy    int    `json:"busy"`
}

// Application is an item of /api/applications.
type Application struct {
	Name         string     `json:"name"`
	Kind         string     `json:"kind"`
	Paused       bool       `json:"paused"`
	Engines      int        `json:"engines"`
	Ready        int        `json:"ready"`
	MaxEngines   int        `json:"max_engines"`
	Threads      int        `json:"threads"`
	Busy         int        `json:"busy"`
	Pending      int        `json:"pending"`
	Contexts     int        `json:"contexts"`
	Served       uint64     `json:"served"`
	OldestWaitMS float64    `json:"oldest_wait_ms"`
	Restarts     int        `json:"restarts"` // engines started in place of lost ones
	CrashLoop    bool       `json:"crash_loop"`
	NextStart    *time.Time `json:"next_start,omitempty"` // while backing off
	LastExit     *Exit      `json:"last_exit"`
}

// Exit says how an engine ended that the broker had not asked to.
type Exit struct {
	Engine uint64    `json:"engine"`
	Time   time.Time `json:"time"`
	Code   int       `json:"code"` // -1 when a signal ended it, or it never ran
	Reason string    `json:"reason"`
	Output []string  `json:"output,omitempty"` // its last lines
}

// RequestStatus is how far a request has come.
type RequestStatus string

// The statuses of a request. Completed means that the engine replied, with any HTTP status.
const (
	Pending   RequestStatus = "pending"
	Executing RequestStatus = "executing"
	Completed RequestStatus = "completed"
	Failed    RequestStatus = "failed"
	Cleared   RequestStatus = "cleared"
)

// Wait is why a pending request has not started.
type Wait string

// The reasons to wait.
const (
	WaitThread    Wait = "thread"
	WaitFilter    Wait = "filter"
	WaitContext   Wait = "context"
	WaitStart     Wait = "start"
	WaitClientMap Wait = "client_map"
	WaitDelay     Wait = "delay"
	WaitPause     Wait = "pause"
)

// Priorities of a request; the highest starts first.
const (
	MinPriority     = 0
	DefaultPriority = 5
	MaxPriority     = 9
)

// Request is an item of /api/queue and /api/log.
type Request struct {
	ID          uint64        `json:"id"`
	Application string        `json:"application"`
	Program     string        `json:"program"` // the path, without its query
	Method      string        `json:"method"`
	Priority    int           `json:"priority"`
	Filter      string        `json:"filter,omitempty"`
	Context     uint64        `json:"context,omitempty"` // its number
	User        string        `json:"user,omitempty"`
	Client      string        `json:"client"`
	Async       bool          `json:"async,omitempty"`
	Attempt     int           `json:"attempt,omitempty"` // of a stored request or message
	Status      RequestStatus `json:"status"`
	WaitingFor  Wait          `json:"waiting_for,omitempty"`
	Ahead       *int          `json:"ahead,omitempty"` // pending requests of the application that come first
	Engine      uint64        `json:"engine"`          // 0 until it starts
	Arrived     time.Time     `json:"arrived"`
	WaitMS      float64       `json:"wait_ms"`
	RunMS       float64       `json:"run_ms"`
	HTTPStatus  int           `json:"http_status,omitempty"`
	Error       *Error        `json:"error,omitempty"`
}

// RequestChange is the body of PATCH /api/requests/{id}.
type RequestChange struct {
	Priority *int `json:"priority"`
}

// Context is an item of /api/contexts. Its id admits to it, so only its number is shown.
type Context struct {
	Number      uint64    `json:"number"`
	Application string    `json:"application"`
	Engine      uint64    `json:"engine"`
	User        string    `json:"user,omitempty"`
	Client      string    `json:"client"`
	Opened      time.Time `json:"opened"`
	Request     uint64    `json:"request"` // the one executing, or 0
	Pending     int       `json:"pending"`
	Served      uint64    `json:"served"`
	RunMS       float64   `json:"run_ms"` // of all its requests
	IdleMS      float64   `json:"idle_ms"`
}

// Load is /api/load: counts since the broker started, for it or for one application.
type Load struct {
	Broker        string    `json:"broker"`
	Application   string    `json:"application,omitempty"`
	Started       time.Time `json:"started"`
	Engines       int       `json:"engines"`
	Threads       int       `json:"threads"`
	Total         uint64    `json:"total"`
	Pending       int       `json:"pending"`
	Executing     int       `json:"executing"`
	Completed     uint64    `json:"completed"`
	Failed        uint64    `json:"failed"`
	Cleared       uint64    `json:"cleared"`
	AverageWaitMS float64   `json:"average_wait_ms"`
	AverageRunMS  float64   `json:"average_run_ms"`
}

// Line is an item of /api/logs: a message of the broker, or a line of an engine's output.
type Line struct {
	Number      uint64    `json:"number"`
	Time        time.Time `json:"time"`
	Level       string    `json:"level"`
	Application string    `json:"application,omitempty"`
	Engine      uint64    `json:"engine,omitempty"`
	Stream      string    `json:"stream,omitempty"` // stdout or stderr
	Message     string    `json:"message"`
}

// Reloaded is the reply to POST /api/reload.
type Reloaded struct {
	Added    []string `json:"added"`
	Removed  []string `json:"removed"`
	Rolled   []string `json:"rolled"` // applications whose engines were replaced
	Warnings []string `json:"warnings"`
}

// TrapResult is an item of the reply to POST /api/trap.
type TrapResult struct {
	Address      string `json:"address"`
	Acknowledged bool   `json:"acknowledged"` // only an inform can be
	Error        string `json:"error,omitempty"`
}

// Milliseconds gives d as the views do, to the microsecond.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// PageOf returns the first limit of items, which are sorted by the position that
// view gives, and follow the last page's cursor.
func PageOf[S, T any](items []S, limit int, view func(S) (item T, position uint64)) Page[T] {
	page := Page[T]{Items: make([]T, min(limit, len(items)))}
	var last uint64
	for i := range page.Items {
		page.Items[i], last = view(items[i])
	}
	if len(items) > limit {
		page.Next = strconv.FormatUint(last, 10)
	}
	return page
}
