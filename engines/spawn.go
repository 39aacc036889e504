package engines

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/engines/process"
	"github.com/mrb-broker/mrb/ini"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/monitor"
)

// probation is how long a plain process on trial must last. It has no other way to show that it works.
const probation = time.Second

// spawn starts the engine's process.
func (e *engine) spawn(cfg *ini.Config) error {
	f := e.fleet
	spec, err := e.describe(cfg)
	var p *process.Process
	if err == nil {
		p, err = f.spawner.Start(spec)
	}
	if err != nil {
		return fmt.Errorf("could not be run: %w", err)
	}
	f.mu.Lock()
	e.process, e.pid = p, p.PID()
	e.event(monitor.EngineSpawned, "is starting")
	f.mu.Unlock()
	switch e.recipe.Kind {
	case ini.HTTP:
		e.serveHTTP(net.JoinHostPort("127.0.0.1", strconv.Itoa(e.port)), cfg)
	case ini.Process:
		e.helpers.Go(func() {
			if !e.trial || sleep(e.ctx, probation) {
				e.registered <- wire.Register{}
			}
		})
	}
	return nil
}

// describe reserves what the process needs, and returns how to run it.
func (e *engine) describe(cfg *ini.Config) (spec process.Spec, err error) {
	f, r := e.fleet, e.recipe
	f.mu.Lock()
	name := e.app.Name
	e.token = rand.Text()
	f.tokens[e.token] = e
	own := []string{api.EnvBroker + "=" + reachableAt(cfg).String(), api.EnvApplication + "=" + name, api.EnvToken + "=" + e.token}
	f.mu.Unlock()
	if r.Kind == ini.HTTP {
		if e.port, e.claim, err = claimPort(); err != nil {
			return spec, err
		}
		own = append(own, "PORT="+strconv.Itoa(e.port))
	}

	fill := func(words []string) []string {
		replacer := strings.NewReplacer("{slot}", strconv.Itoa(e.slot), "{port}", strconv.Itoa(e.port))
		words = slices.Clone(words)
		for i := range words {
			words[i] = replacer.Replace(words[i])
		}
		return words
	}
	spec = process.Spec{
		Args: append(fill(r.Command), e.arguments...), Dir: r.WorkDir, User: r.User,
		Env:    environment(append(fill(r.Env), own...), cfg.SecretVariables),
		Output: func(stream string, line []byte) { f.monitor.Output(name, e.id, stream, line) },
	}
	if spec.Path, err = (ini.Entry{Command: spec.Args, WorkDir: r.WorkDir}).Executable(fill(r.Env)); err != nil {
		return spec, err
	}
	if r.Kind == ini.Command {
		spec.Path, spec.Args = f.self, slices.Concat([]string{f.self}, commandFlags(r), []string{"--", spec.Path}, spec.Args[1:])
	}
	return spec, nil
}

// commandFlags makes "mrb engine" the engine of a command.
func commandFlags(r *recipe) []string {
	return []string{
		"engine", "--threads=" + strconv.Itoa(r.Threads), "--max-threads=" + strconv.Itoa(r.MaxThreads),
		"--content-type=" + r.ContentType, "--stream=" + strconv.FormatBool(r.Stream), "--max-run-time=" + r.MaxRunTime.String(),
		"--max-output-size=" + strconv.FormatInt(r.MaxOutputSize, 10),
	}
}

// environment is the broker's own, without its credentials and secrets, and with set on top.
func environment(set, secrets []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == api.EnvToken || name == api.EnvPassword || name == api.EnvCert || name == api.EnvKey || slices.Contains(secrets, name) ||
			slices.ContainsFunc(set, func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
	return append(inherited, set...)
}

// reachableAt is where an engine on this host finds the broker.
func reachableAt(cfg *ini.Config) api.Broker {
	address := cfg.BindAddress
	if address.IsUnspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return api.Broker{Host: address.String(), Port: cfg.BrokerPort}
}
