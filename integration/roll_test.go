package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// midRoll posts an order that rolls app, and returns while the first new engine is held in its start.
func (b *broker) midRoll(order string) <-chan reply {
	b.t.Helper()
	b.write("hold", "")
	done := b.orderLater(order)
	eventually(b.t, "a new engine is starting", func() bool {
		return slices.ContainsFunc(b.engines("app"), func(e api.Engine) bool { return e.State == api.Starting })
	})
	return done
}

const restartApp = "/api/applications/app/restart"

func TestCorrectedFileOvertakesARollThatHangs(t *testing.T) {
	t.Parallel()
	eachRoom(t, 1, func(t *testing.T, counts string) {
		const tuning = "[APPLICATION app]\nStartTimeout = 5m"
		b := startGated(t, versioned(1, "-threads 2", counts)+tuning)
		load := b.steadyLoad("app?sleep=5ms", 1)
		b.configure(versioned(2, "-boot 1h", counts) + tuning)
		first := b.midRoll("/api/reload")
		b.unlink("hold")
		b.reloadWith(versioned(3, "-threads 2", counts) + tuning).ok(t)
		receive(t, "the first reload", first).ok(t)
		b.servesVersion(3)
		load.flows(4)
		b.ready("app", 1)
	})
}

func TestCorrectedFileOvertakesAFirstStartThatHangs(t *testing.T) {
	t.Parallel()
	b := startGated(t, "")
	b.configure(versioned(1, "-boot 1h", "2"))
	first := b.orderLater("/api/reload")
	b.logged("is starting")
	b.reloadWith(versioned(2, "", "2")).ok(t)
	receive(t, "the first reload", first).ok(t)
	b.ready("app", 2)
	b.servesVersion(2)
}

func TestOverlappingOrdersEndWithTheLastFile(t *testing.T) {
	t.Parallel()
	eachRoom(t, 2, func(t *testing.T, counts string) {
		b := startGated(t, versioned(0, "-threads 4", counts))
		load := b.steadyLoad("app?sleep=5ms", 3)
		var orders []<-chan reply
		for version := 1; version <= 10; version++ {
			b.configure(versioned(version, "-threads 4", counts))
			orders = append(orders, b.orderLater("/api/reload"))
			eventually(t, "the file has been read", func() bool { return strings.Count(b.console.String(), "Reloaded.") == version })
			orders = append(orders, b.orderLater(restartApp))
		}
		for _, order := range orders {
			receive(t, "an order's end", order).ok(t)
		}
		load.flows(4)
		b.ready("app", 2)
		b.servesVersion(10)
	})
}

func TestRestartGoesOnThroughAReload(t *testing.T) {
	t.Parallel()
	eachRoom(t, 2, func(t *testing.T, counts string) {
		b := startGated(t, versioned(1, "", counts))
		last := b.ready("app", 2)[1]
		restart := b.midRoll(restartApp)
		reload := b.orderLater("/api/reload")
		b.logged("Reloaded.")
		b.unlink("hold")
		receive(t, "the restart", restart).ok(t)
		receive(t, "the reload", reload).ok(t)
		equal(t, "the oldest engine", b.ready("app", 2)[0].ID, last.ID+1)
	})
}

func TestFailedRestartStopsAtItsFirstEngine(t *testing.T) {
	t.Parallel()
	b := startGated(t, versioned(1, "", "2,3"))
	before := b.ready("app", 2)
	b.write("broken", "")
	contains(t, b.api("POST", restartApp, "").fails(t, api.StartFailed, api.NeverStarted).Detail, "engine 3 ", "exit code 3")
	equal(t, "rolled by the next reload", len(decode[api.Reloaded](t, b.api("POST", "/api/reload", "")).Rolled), 0)
	for i, e := range b.ready("app", 2) {
		equal(t, "engine", e.ID, before[i].ID)
	}
}

func TestFewerEnginesInMidRoll(t *testing.T) {
	t.Parallel()
	b := startGated(t, versioned(1, "", "2,3"))
	restart := b.midRoll(restartApp)
	b.configure(versioned(1, "", "1,3"))
	reload := b.orderLater("/api/reload")
	b.logged("Reloaded.")
	b.unlink("hold")
	receive(t, "the restart", restart).ok(t)
	receive(t, "the reload", reload).ok(t)
	b.ready("app", 1)
}

func TestStopRemovalAndShutdownEndARoll(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*broker){
		"stop":     func(b *broker) { b.mrb("stop", "app") },
		"removal":  func(b *broker) { b.reloadWith("").ok(b.t) },
		"shutdown": func(b *broker) { b.mrb("shutdown", "--timeout", "20") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachRoom(t, 2, func(t *testing.T, counts string) {
				b := startGated(t, "Reload = Y\n"+versioned(1, "", counts))
				restart := b.midRoll(restartApp)
				engines := b.engines("app")
				end(b)
				equal(t, "status of the restart", receive(t, "its end", restart).status, 503)
				for _, e := range engines {
					awaitPIDEnd(t, e.PID)
				}
				equal(t, "more engines were started", strings.Contains(b.console.String(), "Engine 4 "), false)
			})
		})
	}
}

func TestStopEndsARollThatWaitsForADrain(t *testing.T) {
	t.Parallel()
	b := startGated(t, versioned(1, "", "1"))
	b.later("app?gate=never")
	b.queued("app", 0, 1)
	restart := b.orderLater(restartApp)
	b.inStates("app", api.Draining)
	b.mrb("stop", "app", "--timeout", "0")
	contains(t, receive(t, "the restart", restart).body, "stopped before the roll was done")
	equal(t, "engines", len(b.engines("app")), 0)
}

func TestFleetSettlesAfterAnyMixOfOrdersAndCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 0))
			config := func(version int, flags string, least int) string {
				return "Reload = Y\n" + versioned(version, flags, fmt.Sprint(least, ",", least+dice.IntN(3))) +
					"[APPLICATION app]\nMaxRequests = 5\nIdleTimeout = 50ms\nStartTimeout = 5m"
			}
			b := startGated(t, config(0, "", 2))
			var answers []<-chan reply
			for step := range 100 {
				switch dice.IntN(8) {
				case 0, 1:
					flags := []string{"", "-port {port}", "-no-such-flag", "-boot 1h"}[dice.IntN(4)]
					b.write("next.ini", fmt.Sprintf("[MRB_ENV]\nBrokerPort = %d\n%s", b.port, config(step, flags, dice.IntN(4))))
					check(t, os.Rename(b.path("next.ini"), b.path("mgrb.ini")))
					answers = append(answers, b.orderLater("/api/reload"))
				case 2:
					answers = append(answers, b.orderLater(restartApp))
				case 3:
					if engines := b.engines("app"); len(engines) > 0 && engines[0].PID > 0 {
						_ = syscall.Kill(engines[0].PID, syscall.SIGKILL) // it may have ended
					}
				case 4:
					if step%4 == 0 {
						b.api("POST", "/api/applications/app/stop", "").ok(t)
					}
				default:
					answers = append(answers, b.later("app"), b.later("app?sleep=10ms"), b.later("app"))
				}
				time.Sleep(time.Duration(dice.IntN(20)) * time.Millisecond)
			}
			b.reloadWith(config(100, "", 2)).ok(t)
			for _, answer := range answers {
				check(t, receive(t, "an answer", answer).err)
			}
			b.ready("app", 2)
			b.servesVersion(100)
		})
	}
}
