package main

import (
	"context"
	"time"
)

const (
	nativeTarget = 1.5 // times HAProxy
	proxyTarget  = 0.9
	idleMB       = 30
	peakMB       = 100
)

func httpSuite(ctx context.Context, b *bench) {
	b.section("HTTP", "wrk POSTs 128 bytes. The HTTP servers are two fasthttp echoes, behind mrb, HAProxy (`leastconn`, `http-reuse always`) "+
		"or nginx (`least_conn`, `keepalive`). With mrb, wrk and the servers have the settings that suit HAProxy best.")
	haproxy := underWrk("HAProxy", haproxyToEchoes, threads(haproxyThreads))
	nginx := underWrk("nginx", nginxToEchoes, threads(nginxWorkers))
	bare := underWrk("One server, no proxy", func(s *scope, set settings) (string, error) { return startRole(s, "echo", set[serverProcs]) })

	var peaks []float64
	ours := func(name string, start func(*scope, settings) (*broker, error)) *side {
		return &side{name: name, like: haproxy, run: func(s *scope, w work, set settings) (result, error) {
			broker, err := start(s, set)
			if err != nil {
				return result{}, err
			}
			r, err := runWrk(s, w, set, broker.url(appPath))
			if err != nil {
				return result{}, err
			}
			peak, err := broker.memory("VmHWM")
			peaks = append(peaks, peak)
			return r, err
		}}
	}
	native := ours("HTTP to native engines", func(s *scope, _ settings) (*broker, error) { return startNative(s, "") })
	proxy := ours("HTTP to HTTP servers", func(s *scope, set settings) (*broker, error) {
		servers, err := startServers(s, set)
		if err != nil {
			return nil, err
		}
		return startInFront(s, "", servers, engineThreads)
	})
	end := b.rateTable()
	b.compareLoads(ctx, match{native, haproxy, nativeTarget}, match{native, nginx, 0}, match{native, bare, 0},
		match{proxy, haproxy, proxyTarget}, match{proxy, nginx, 0})
	end()

	defer b.table("The broker's resident memory", "Highest", "Target")()
	b.limitRow("Idle, with two engines", alternate(ctx, b, "Memory", 1, entrant[float64]{"idle", idleMemory})[0], idleMB, "MB")
	b.limitRow("At its peak in the runs above", peaks, peakMB, "MB")
}

// underWrk is a peer that wrk loads at the address that start returns.
func underWrk(name string, start func(*scope, settings) (string, error), knobs ...knob) *side {
	return &side{name: name, knobs: append(knobs, threads(serverProcs), threads(wrkThreads)), run: func(s *scope, w work, set settings) (result, error) {
		address, err := start(s, set)
		if err != nil {
			return result{}, err
		}
		if s.tls != nil {
			return runWrk(s, w, set, "https://"+address+appPath)
		}
		return runWrk(s, w, set, "http://"+address+appPath)
	}}
}

func idleMemory(s *scope) (float64, error) {
	b, err := startNative(s, "")
	if err != nil {
		return 0, err
	}
	s.sleep(2 * time.Second) // for its periodic work to have run
	return b.memory("VmRSS")
}
