package ini

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	httpThreads = 16
	mostThreads = 1 << 16
)

func (a *Application) keys() []key {
	var (
		serving  = []Kind{Native, HTTP, Command}
		requests = a.scope(anyEngine, serving...)
		started  = a.scope(startedEngine, serving...)
		threaded = a.scope(ownEngine, HTTP, Command)
		http     = a.scope(ownEngine, HTTP)
		command  = a.scope(ownEngine, Command)
	)
	return []key{
		{name: "Kind", derived: "`http` if the command holds `{port}` or `Addresses` is set, else `native`",
			field: choice(&a.Kind, Native, HTTP, Command, Process), only: a.scope(ownEngine),
			meaning: "`native` registers over the link, `http` is any HTTP server, `command` runs once for each request, `process` is only started and watched"},
		{name: "Threads", derived: fmt.Sprintf("%d for `http`, the CPU count for `command`", httpThreads),
			field: number(&a.Threads, 1, mostThreads), only: threaded,
			meaning: "Requests at once on each engine. A native engine states its own"},
		{name: "MaxThreads", derived: "`Threads`", field: number(&a.MaxThreads, 1, mostThreads), only: threaded,
			meaning: "An engine's hard limit when it borrows threads under `FloatingLicense`"},
		{name: "Addresses", field: addresses(&a.Addresses, 0), only: http,
			meaning: "HTTP servers that something else runs. They need no entry"},
		{name: "ReadyPath", field: urlPath(&a.ReadyPath), only: http,
			meaning: "An engine is ready and healthy when this path answers 2xx; without it, when its port accepts"},
		{name: "KeepAlive", initial: "1s", field: seconds(&a.KeepAlive, 0), only: http,
			meaning: "How long an idle connection to an engine is reused; keep it below the engine's own limit. 0: never reuse"},
		{name: "ContentType", derived: "guessed from the output", field: mediaType(&a.ContentType), only: command,
			meaning: "The type of the reply"},
		{name: "Stream", initial: "N", field: flag(&a.Stream), only: command,
			meaning: "Send the output as it is written, not when the command exits. Not with `{output}`"},
		{name: "MaxOutputSize", initial: "1G", field: size(&a.MaxOutputSize, 0), only: command,
			meaning: "A run is killed when the stdout that is held for its reply passes this. 0: no limit"},

		{name: "StartTimeout", initial: "60", field: seconds(&a.StartTimeout, time.Millisecond), only: started,
			meaning: "The time that an engine gets to become ready"},
		{name: "IdleTimeout", initial: "300", field: seconds(&a.IdleTimeout, time.Millisecond), only: started,
			meaning: "An engine that was started on demand is retired when idle for this long"},
		{name: "DrainTimeout", initial: "30", field: seconds(&a.DrainTimeout, 0),
			meaning: "The time that running work gets when an engine is retired"},
		{name: "MaxRunTime", initial: "0", field: seconds(&a.MaxRunTime, 0), only: started,
			meaning: "An engine is replaced when a request runs longer; for `command`, only that run is ended. 0: no limit"},
		{name: "MaxMemory", initial: "0", field: size(&a.MaxMemory, 0), only: a.scope(spawnedEngine),
			meaning: "An engine is replaced when it and its descendants use more. 0: no limit"},
		{name: "MaxRequests", initial: "0", field: number(&a.MaxRequests, 0, noLimit), only: started,
			meaning: "An engine is replaced after this many requests. 0: no limit"},

		{name: "LoadBalancingPriority", initial: "3", field: number(&a.LoadBalancingPriority, 1, 5), only: requests,
			meaning: "Divides the engines' average time under `LoadBalancing = Y`, so higher draws more requests"},
		{name: "Filters", derived: "the broker's", field: shares(&a.Filters), only: requests,
			meaning: "This application's shares, in place of the broker's"},
		{name: "QueueMaxSize", derived: "shares the broker's", field: number(&a.QueueMaxSize, 0, noLimit), only: requests,
			meaning: "How many of this application's requests may wait, apart from the broker's count. 0: none may wait"},
		{name: "Sticky", initial: "none", field: sticky(&a.Sticky), only: requests,
			meaning: "`cookie` keeps a browser on one engine while that engine lives"},
		{name: "ControlHeaders", initial: "Y", field: flag(&a.ControlHeaders), only: requests,
			meaning: "`N` ignores a requester's priority, filter, context and asynchronous headers: for a public site"},

		{name: "MaxAttempts", initial: "5", field: number(&a.MaxAttempts, 1, math.MaxUint16), only: requests,
			meaning: "How often an asynchronous request is tried before it becomes a dead letter"},
		{name: "RetryDelay", initial: "1s", field: seconds(&a.RetryDelay, time.Millisecond), only: requests,
			meaning: "The wait after its first failed attempt. Each further one doubles it"},
		{name: "ResultTTL", initial: "24h", field: seconds(&a.ResultTTL, time.Millisecond), only: requests,
			meaning: "How long its result is kept"},
	}
}

// variableKey declares Env.NAME, which readVariables reads since it has no one name.
func (a *Application) variableKey() key {
	return key{name: variablePrefix + "NAME", field: field{accepts: "text"}, only: a.scope(spawnedEngine),
		meaning: "A variable for the engines. `NAME` keeps its case"}
}

// A reach is how much of an engine's life a key needs this broker to control.
type reach int

const (
	anyEngine     reach = iota
	startedEngine       // started for this broker, here or by a loader
	ownEngine           // not a loader's
	spawnedEngine       // a process of this broker
)

// scope is the applications whose engines are within reach and, if any are named, of these kinds.
func (a *Application) scope(needs reach, kinds ...Kind) scope {
	label := "any kind"
	if len(kinds) > 0 {
		label = oneOf(kinds...)
	}
	label += [...]string{startedEngine: "; an entry", ownEngine: "; not remote", spawnedEngine: "; a local entry"}[needs]
	return scope{label, func() string {
		switch {
		case needs >= ownEngine && a.remoteOnly():
			return "the application has only remote entries, whose process the loader defines; set this in the loader's file"
		case len(kinds) > 0 && !slices.Contains(kinds, a.Kind):
			return fmt.Sprintf("applies only to Kind %s, and this application is %s; remove it, or set Kind", oneOf(kinds...), a.Kind)
		case needs == spawnedEngine && a.local() == nil, needs == startedEngine && len(a.Entries) == 0:
			return "applies only to engines that the broker starts; remove it, or give the application an entry in [" + localSection + "]"
		}
		return ""
	}}
}

// local returns the entry of [APPLICATIONS_LIST], or nil.
func (a *Application) local() *Entry {
	if len(a.Entries) == 0 || a.Entries[0].Loader != "" {
		return nil
	}
	return &a.Entries[0]
}

func (a *Application) remoteOnly() bool {
	return len(a.Entries) > 0 && a.local() == nil && len(a.Addresses) == 0
}
