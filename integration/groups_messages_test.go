package integration

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

const (
	shopGroups = `
[CLIENT_GROUP shop]
Users = ann, bob
CanPublish = orders.*
CanSubscribe = orders.*, news
CanDeliver = inbox.*
[CLIENT_GROUP viewers]
Users = eve
Storage = volatile
CanSubscribe = news
`
	everyTopic = `{"subscriptions": [{"topic": "*"}]}`
)

func TestTopicsFollowTheGroups(t *testing.T) {
	t.Parallel()
	b := startSecured(t, shopGroups)
	b.as("ann", "PUT queues/q", `{"subscriptions": [{"topic": "payroll.*"}]}`).denied(t, "CanSubscribe")
	b.as("ann", "PUT queues/q", everyTopic).ok(t)
	b.as("bob", "POST topics/news", "").denied(t, "CanPublish")
	b.as("bob", "POST transactions", `{"publish": [{"topic": "orders.a", "body": "half"}, {"topic": "news"}]}`).denied(t, "CanPublish")
	b.as("bob", "POST topics/orders.a", "", "Origin", "http://"+b.address()).denied(t, "page")
	_, err := b.clientOf("bob").Publish(t.Context(), &client.Message{Topic: "news"})
	isError(t, err, api.AccessDenied)
	publishAll := func() {
		for _, topic := range []string{"orders.a", "payroll.may", "news"} {
			b.api("POST", "/messages/topics/"+topic, topic).ok(t)
		}
	}
	publishAll()
	equal(t, "taken", b.takenBy("ann", "q"), "orders.a;news;")
	b.reloadWith(secured + strings.Replace(shopGroups, "orders.*, news", "news", 1) + "[TOPIC *]\nKeepUnmatched = Y\n").ok(t)
	publishAll()
	equal(t, "replayed", decode[api.Count](t, b.api("POST", "/messages/queues/$unmatched/dead/replay", "")).Count, 0)
	equal(t, "taken after the reload", b.takenBy("ann", "q"), "news;")
	b.as("ann", "GET queues/$unmatched/dead", "").fails(t, api.NotFound, api.NeverStarted)
}

func TestAQueueBelongsToItsMaker(t *testing.T) {
	t.Parallel()
	b := startSecured(t, shopGroups)
	b.as("ann", "PUT queues/hers", "").ok(t)
	b.as("ann", "PUT queues/inbox.ann", "").ok(t)
	b.api("PUT", "/messages/queues/hers", everyTopic).ok(t)
	b.api("PUT", "/messages/queues/nobodys", "").ok(t)
	b.as("ann", "POST transactions", `{"prepare": "t", "publish": [{"queue": "hers", "body": "own"}]}`).ok(t)
	b.mrb("shutdown")
	b.wait()
	b.start()

	for _, call := range guardedCalls["C"] {
		if call = strings.Replace(call, "/messages/", "", 1); strings.Contains(call, "queues/none") && !strings.HasPrefix(call, "PUT") || strings.Contains(call, "transactions/") {
			absent := b.as("bob", call, "")
			for _, name := range []string{"hers", "nobodys", "t"} {
				r := b.as("bob", strings.Replace(call, "none", name, 1), "")
				equal(t, call, fmt.Sprint(r.status, r.body), fmt.Sprint(absent.status, strings.Replace(absent.body, `"none\`, `"`+name+`\`, 1)))
			}
		}
	}
	b.as("bob", "GET queues/hers", "").fails(t, api.NotFound, api.NeverStarted)
	b.as("bob", "PUT queues/hers", "").denied(t, "not free")
	b.as("bob", "POST queues/hers", "").denied(t, "CanDeliver")
	b.as("bob", "POST queues/inbox.ann", "delivered").ok(t)
	lacks(t, b.as("bob", "GET queues", "").ok(t).body+b.as("bob", "GET transactions", "").ok(t).body, "name")
	lacks(t, b.as("ann", "GET queues", "").ok(t).body, "nobodys")
	b.as("ann", "POST transactions/t/commit", "").ok(t)
	equal(t, "taken", b.takenBy("ann", "hers"), "own;")

	m := decode[api.Page[api.Message]](t, b.as("ann", "POST queues/inbox.ann/receive", "")).Items[0]
	equal(t, "publisher", m.Publisher, "bob")
	ack := `{"ack": [{"queue": "inbox.ann", "receipt": "` + m.Receipt + `"}]}`
	b.as("bob", "POST transactions", ack).fails(t, api.NotFound, api.NeverStarted)
	b.as("ann", "POST transactions", ack).ok(t)
	equal(t, "owner", decode[api.Queue](t, b.api("DELETE", "/messages/queues/hers", "")).Owner.User, "ann")
}

func TestStorageAndTheBoundOfAMembersQueues(t *testing.T) {
	t.Parallel()
	b := startSecured(t, shopGroups)
	equal(t, "storage", decode[api.Queue](t, b.as("ann", "PUT queues/a", "")).Storage, api.Guaranteed)
	b.as("ann", "PUT queues/b", `{"storage": "volatile"}`).ok(t)
	b.as("eve", "PUT queues/e", `{"storage": "guaranteed"}`).denied(t, "Storage")
	equal(t, "storage", decode[api.Queue](t, b.as("eve", "PUT queues/e", `{"lease": "1h"}`)).Storage, api.Volatile)
	eve := b.clientOf("eve")
	var makers sync.WaitGroup
	for i := range 999 {
		makers.Go(func() {
			if _, err := eve.Call(t.Context(), &client.Request{Method: "PUT", Program: fmt.Sprint("/messages/queues/e", i), Body: []byte(`{"lease": "1h"}`)}); err != nil {
				t.Error(err)
			}
		})
	}
	makers.Wait()
	b.as("eve", "PUT queues/more", "").fails(t, api.Conflict, api.NeverStarted)
	b.as("ann", "PUT queues/more", "").ok(t)
}

func TestAQueueFeedsOnlyWhatItsOwnerMayCall(t *testing.T) {
	t.Parallel()
	s := newTurnstile(t)
	rest := shopGroups + httpEngine(t, "app", s.serve)
	b := startSecured(t, annCalls+rest)
	const feeds = `{"subscriptions": [{"topic": "news"}], "application": "app", "program": "p"}`
	b.as("bob", "PUT queues/q", feeds).denied(t, "CanCall")
	b.as("ann", "PUT queues/q", feeds).ok(t)
	b.api("POST", "/messages/topics/news", "").ok(t)
	s.next("/p").release()
	b.reloadWith(secured + strings.Replace(annCalls, "ann", "bob", 1) + rest).ok(t)
	equal(t, "queues", decode[api.Published](t, b.api("POST", "/messages/topics/news", "")).Queues, 0)
	b.as("ann", "POST queues/q", "").denied(t, "owner")
}

func TestLabels(t *testing.T) {
	t.Parallel()
	b := startSecured(t, "[CLIENT_GROUP cleared]\nLabelRequired = Y\nCanPublish = *\nCanSubscribe = *\nCanDeliver = *\n[ACCESS_LABELS]\nann = 0, 4, 5\nbob = 0, 2, 4, 5\n")
	b.as("eve", "POST topics/t", "").denied(t, "CanPublish")
	b.as("ann", "PUT queues/q", everyTopic).ok(t)
	b.as("bob", "PUT queues/his", everyTopic).ok(t)
	for _, label := range []string{"0,4,5", "2,5", "0,5", "2", ""} {
		_, err := b.clientOf("bob").Publish(t.Context(), &client.Message{Topic: "t", Label: label, Body: []byte(label)})
		check(t, err)
	}
	b.as("bob", "POST topics/t", "twice", "Mrb-Label", "2", "Mrb-Label", "5").ok(t)
	b.as("bob", "POST transactions", `{"publish": [{"topic": "t", "label": "2", "body": "no"}, {"topic": "t", "label": "4", "body": "4"}]}`).ok(t)
	contains(t, b.as("ann", "GET queues/q/messages", "").ok(t).body, `"label":"0,5"`)
	equal(t, "taken", b.takenBy("ann", "q"), "0,4,5;0,5;;4;")
	equal(t, "taken with every label", b.takenBy("bob", "his"), "0,4,5;2,5;0,5;2;;twice;no;4;")
	b.as("bob", "POST queues/q", "", "Mrb-Label", "2").denied(t, "label")
	b.as("bob", "POST queues/q", "", "Mrb-Label", "5").ok(t)
	b.as("ann", "POST topics/t", "", "Mrb-Label", "2,5").denied(t, "own labels")
	b.as("ann", "POST transactions", `{"publish": [{"topic": "t", "label": "2"}]}`).denied(t, "own labels")
	b.as("ann", "POST topics/t", "", "Mrb-Label", "64").fails(t, api.BadRequest, api.NeverStarted)
}

func TestSpawnedEnginesHaveAllOfMessagesUntilThereIsAGroup(t *testing.T) {
	t.Parallel()
	b, token := startWithToken(t, "")
	call := func(method, path, body string) reply {
		return b.do(method, b.outside("/messages/"+path), body, token...)
	}
	call("PUT", "queues/q", everyTopic).ok(t)
	equal(t, "queues", decode[api.Published](t, call("POST", "topics/any", "")).Queues, 1)
	b.as("ann", "POST topics/any", "").denied(t, "supervisor")
	b.reloadWith(secured + "[CLIENT_GROUP engines]\nAuthenticators = engine\nCanPublish = some\nCanSubscribe = some\n" + tokenKeeper).ok(t)
	call("POST", "topics/any", "").denied(t, "CanPublish")
	equal(t, "queues", decode[api.Published](t, call("POST", "topics/some", "")).Queues, 1)
	contains(t, call("POST", "queues/q/receive", "").ok(t).body, "application keeper")
}

func TestAGroupWithoutListsAdmitsAnyoneButNoWrongLogin(t *testing.T) {
	t.Parallel()
	b := startSecured(t, "[CLIENT_GROUP all]\nCanPublish = *\nCanSubscribe = *\n")
	b.as("ann", "PUT queues/hers", "").ok(t)
	b.do("POST", b.outside("/messages/topics/t"), "").ok(t)
	b.do("GET", b.outside("/messages/queues/hers"), "").fails(t, api.NotFound, api.NeverStarted)
	b.as("nobody", "POST topics/t", "").fails(t, api.Authentication, api.NeverStarted)
}
