package integration

import (
	"fmt"
	"net"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/monitor/snmp/snmptest"
)

func TestTrapsFollowTheBrokerAndItsEngines(t *testing.T) {
	t.Parallel()
	nms := snmptest.Start(t)
	b := startGated(t, "BrokerName = north\nReload = Y\n"+versioned(1, "", "1")+"[SNMP]\nNMSAddress = "+nms.Address)
	equal(t, "broker", nms.Wait(t, "mrbBrokerStarted").Broker, "north")
	trap := nms.Wait(t, "mrbEngineStarted")
	equal(t, "subject", trap.Application+" "+trap.Engine, "app 1")
	contains(t, b.mrb("trap"), nms.Address)
	nms.Wait(t, "mrbTest")

	b.write("broken", "")
	b.get("app?exit=5")
	contains(t, nms.Wait(t, "mrbEngineLost").Message, "exit code 5")
	nms.Wait(t, "mrbCrashLoop")
	b.unlink("broken")
	b.mrb("restart", "app")
	nms.Wait(t, "mrbCrashLoopEnded")
	b.mrb("shutdown")
	nms.Wait(t, "mrbEngineStopped")
	nms.Wait(t, "mrbBrokerStopped")
}

func TestStallRaisesEachAlarmOnceAndClearsIt(t *testing.T) {
	t.Parallel()
	nms := snmptest.Start(t)
	b := start(t, `
		QueueMaxSize = 1
		BrokerTimeout = 0
		[APPLICATIONS_LIST]
		app = testengine,,,,1
		[SNMP]
		AverageWaitTime = 200ms
		AverageProcessTime = 200ms
		DelayThresholdTraps = 1
		NMSAddress = `+nms.Address)
	seen := map[string]int{}
	await := func(names ...string) {
		for _, name := range names {
			for seen[name] == 0 {
				seen[nms.Next(t).Name]++
			}
		}
	}
	b.later("app?gate=go")
	b.queued("app", 0, 1)
	b.later("app")
	b.queued("app", 1, 1)
	b.get("app").fails(t, api.QueueLimit, api.NeverStarted)
	await("mrbQueueFull", "mrbWaitTimeHigh", "mrbProcessTimeHigh")
	b.get("app").fails(t, api.QueueLimit, api.NeverStarted)
	b.write("go", "")
	await("mrbQueueRecovered", "mrbWaitTimeRecovered", "mrbProcessTimeRecovered")
	for name, n := range seen {
		equal(t, name, n, 1)
	}
}

func TestDelayThresholdTrapsPacesAnAlarmThatLasts(t *testing.T) {
	t.Parallel()
	nms := snmptest.Start(t)
	b := start(t, "BrokerTimeout = 20ms\n[APPLICATIONS_LIST]\napp = testengine\n[SNMP]\nDelayThresholdTraps = 500ms\nNMSAddress = "+nms.Address)
	for range 2 {
		b.get("app").fails(t, api.AppInUse, api.NeverStarted)
		equal(t, "application", nms.Wait(t, "mrbRequestTimedOut").Application, "app")
	}
}

func TestInformsOfVersion3ReachOneReceiverWhileAnotherIsDead(t *testing.T) {
	t.Parallel()
	nms := snmptest.Start(t, "createUser mrb SHA-256 auth-secret AES priv-secret", "authUser log mrb priv")
	dead, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	defer dead.Close()
	const entry = "[APPLICATIONS_LIST]\napp = testengine,,,,0,1\n"
	b := start(t, entry)
	_, stderr, _ := b.try("trap")
	contains(t, stderr, "NMSAddress")

	b.reloadWith(entry + fmt.Sprintf(`
		[SNMP]
		NMSAddress = %v, %s
		Version = 3
		Inform = Y
		User = mrb
		AuthPassword = auth-secret
		PrivPassword = priv-secret`, dead.LocalAddr(), nms.Address)).ok(t)
	b.get("app").ok(t)
	nms.Wait(t, "mrbEngineStarted")
	results := decode[api.Page[api.TrapResult]](t, b.api("POST", "/api/trap", "")).Items
	equal(t, "acknowledged", fmt.Sprint(results[0].Acknowledged, results[1].Acknowledged), "false true")
}
