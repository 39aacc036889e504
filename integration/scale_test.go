package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/need"
)

func TestFleetGrowsToItsMaximumAndShrinksToItsStart(t *testing.T) {
	t.Parallel()
	for _, least := range []int{0, 1} {
		t.Run(fmt.Sprint("from ", least), func(t *testing.T) {
			t.Parallel()
			b := start(t, fmt.Sprintf("[APPLICATIONS_LIST]\napp = testengine,,,,%d,3\n[APPLICATION app]\nIdleTimeout = 200ms", least))
			first := b.ready("app", least)
			var replies []<-chan reply
			for range 5 {
				replies = append(replies, b.later("app?gate=go"))
			}
			b.queued("app", 2, 3)
			engines := b.ready("app", 3)
			b.write("go", "")
			for _, r := range replies {
				receive(t, "a reply", r).ok(t)
			}
			for i, e := range b.ready("app", least) {
				equal(t, "the engine that stays", e.ID, first[i].ID)
			}
			awaitPIDEnd(t, engines[2].PID)
			b.get("app").ok(t)
		})
	}
}

func TestIdleRetirementNeverTakesARequestWithIt(t *testing.T) {
	eachServer(t, func(t *testing.T, flags string) {
		b := start(t, "[APPLICATIONS_LIST]\napp = testengine "+flags+",,,,0,2\n[APPLICATION app]\nIdleTimeout = 10ms")
		gaps, engines := rand.New(rand.NewPCG(1, 2)), map[uint64]bool{}
		for i := 0; i < 150 || len(engines) < 5; i++ {
			target := "app"
			if i%50 == 1 {
				target += "?sleep=100ms"
			}
			engines[b.post(target, "x").ok(t).engine()] = true
			time.Sleep(time.Duration(8+gaps.IntN(10)) * time.Millisecond) // around the limit
		}
		equal(t, "an engine was lost", b.application("app").LastExit != nil, false)
	})
}

func TestLightTrafficLetsThePoolShrink(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"Y", "T", "N", "A"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			b := start(t, "LoadBalancing = "+policy+"\n[APPLICATIONS_LIST]\napp = testengine,,,,0,8\n[APPLICATION app]\nIdleTimeout = 500ms")
			for range 8 {
				b.later("app?gate=go")
			}
			b.queued("app", 0, 8)
			b.write("go", "")
			eventually(t, "one engine is left", func() bool {
				b.get("app").ok(t)
				return len(b.engines("app")) == 1
			})
		})
	}
}

func TestSlotIsTheLowestFreeNumber(t *testing.T) {
	t.Parallel()
	const config = "[APPLICATIONS_LIST]\napp = testengine -name gpu{slot},,,,%d\n[APPLICATION app]\nEnv.GPU = {slot}"
	b := start(t, fmt.Sprintf(config, 1))
	held := b.later("app?gate=go")
	b.queued("app", 0, 1)
	// A draining engine keeps its slot, even when its entry has gone and come back.
	b.reloadWith("").ok(t)
	b.reloadWith(fmt.Sprintf(config, 1)).ok(t)
	facts := decode[engineFacts](t, b.get("app/show"))
	equal(t, "argument", facts.Args[1], "gpu1")
	equal(t, "variable", slices.Contains(facts.Env, "GPU=1"), true)

	b.write("go", "")
	equal(t, "name", receive(t, "the held request", held).ok(t).header.Get("Engine-Name"), "gpu0")
	b.ready("app", 1)
	equal(t, "slot", decode[api.Engine](t, b.api("POST", "/api/applications/app/start", "")).Slot, 0)
}

func TestEntryGivesItsFolderAndUser(t *testing.T) {
	t.Parallel()
	need.Root(t)
	nobody, err := user.Lookup("nobody")
	check(t, err)
	b := start(t, `
		[APPLICATIONS_LIST]
		native  = testengine,/,nobody,,1
		command = sh -c "id -u; pwd",/usr,nobody,,1
		ghost   = testengine,/,no-such-user,,1
		[APPLICATION command]
		Kind = command`)
	equal(t, "uid", strconv.Itoa(decode[engineFacts](t, b.get("native/show")).UID), nobody.Uid)
	equal(t, "uid and folder", b.get("command").ok(t).body, nobody.Uid+"\n/usr\n")
	contains(t, b.application("ghost").LastExit.Reason, "no-such-user")
}

func TestCommandTakesItsFilesAndVariables(t *testing.T) {
	t.Parallel()
	b := prepare(t, "[APPLICATIONS_LIST]\napp = sh run.sh {input} {output} {tmp},,,,0,1\n[APPLICATION app]\nKind = command\nContentType = text/x-test")
	b.write("run.sh", `echo "$3" > folder; { cat "$1"; echo " $PATH_INFO $QUERY_STRING $HTTP_X_NAME[$MRB_TOKEN]"; } > "$2"`)
	b.start()
	r := b.post("app/a/b?c=d", "body", "X-Name", "e").ok(t)
	equal(t, "reply", r.body, "body /a/b c=d e[]\n")
	equal(t, "type", r.header.Get("Content-Type"), "text/x-test")
	eventually(t, "the private folder is gone", func() bool {
		_, err := os.Stat(strings.TrimSpace(b.read("folder")))
		return err != nil
	})
}
