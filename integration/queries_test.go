package integration

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
	"github.com/mrb-broker/mrb/engines/engine"
)

// pagesOf follows a list's cursor to its end, and returns how many pages there were.
func pagesOf[T any](b *broker, path string) (items []T, pages int) {
	b.t.Helper()
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page := decode[api.Page[T]](b.t, b.api("GET", path+"&cursor="+cursor, ""))
		items, cursor = append(items, page.Items...), page.Next
	}
	return items, pages
}

func TestEveryListPages(t *testing.T) {
	t.Parallel()
	b, s := start(t, ""), newTurnstile(t)
	for i := range 5 {
		app := fmt.Sprint("app", i)
		b.joinEngine(engine.Options{Application: app}, s.serve)
		b.openContext(app + "/free")
		b.submit("app0/held", api.HeaderPriority, fmt.Sprint(i%3))
	}
	for what, key := range map[string]string{"engines": "id", "applications": "name", "queue": "id", "log": "id", "contexts": "number"} {
		all := list[map[string]any](b, what, "")
		paged, pages := pagesOf[map[string]any](b, "/api/"+what+"?limit=2")
		equal(t, what, fmt.Sprint(len(all), pages), "5 3")
		equal(t, what+" in the same order", slices.EqualFunc(all, paged, func(a, b map[string]any) bool { return a[key] == b[key] }), true)
		if what != "queue" {
			equal(t, what+" of one application", len(list[map[string]any](b, what, "APP3")), 1)
		}
		b.api("GET", "/api/"+what+"?application=none", "").fails(t, api.AppNotFound, api.NeverStarted)
		for _, bad := range []string{"limit=0", "limit=10001", "limit=x", "cursor=-1"} {
			b.api("GET", "/api/"+what+"?"+bad, "").fails(t, api.BadRequest, api.NeverStarted)
		}
	}
	equal(t, "an empty list", b.api("GET", "/api/queue?application=app1", "").body, "{\"items\":[]}\n")
	equal(t, "Allow", b.api("PUT", "/api/engines", "").header.Get("Allow"), "GET")
}

func TestClearAndPrioritize(t *testing.T) {
	t.Parallel()
	b, s := heldBroker(t, "", 1)
	b.get("app/free?secret").ok(t)
	executing := b.later("app/executing")
	v := s.next("/executing")
	cleared, _, _ := b.submit("app/cleared"), b.submit("app/free"), b.submit("app/urgent")
	path := func(n uint64) string { return fmt.Sprint("/api/requests/", list[api.Request](b, "log", "")[0].ID+n) }
	done, running, first, last := path(0), path(1), path(2), path(4)

	equal(t, "its place", *decode[api.Request](t, b.api("GET", last, "")).Ahead, 2)
	equal(t, "its new place", *decode[api.Request](t, b.api("PATCH", last, `{"priority": 6}`)).Ahead, 0)
	for _, body := range []string{"", `{"priority": 10}`, `{"priorty": 1}`, "9"} {
		b.api("PATCH", last, body).fails(t, api.BadRequest, api.NeverStarted)
	}
	b.api("PATCH", running, `{"priority": 1}`).fails(t, api.Conflict, api.NeverStarted)
	b.api("DELETE", done, "").fails(t, api.Conflict, api.NeverStarted)

	equal(t, "status", decode[api.Request](t, b.api("DELETE", first, "")).Status, api.Cleared)
	receive(t, "the error", cleared).fails(t, api.RequestCleared, api.NeverStarted)
	b.api("DELETE", running, "").ok(t)
	receive(t, "the error", executing).fails(t, api.RequestCleared, api.Unknown)
	receive(t, "the cancel", v.Context().Done())
	v.release()
	s.next("/urgent").release()
	b.queued("app", 0, 0)

	equal(t, "the program, without its query", decode[api.Request](t, b.api("GET", done, "")).Program, "/free")
	l := decode[api.Load](t, b.api("GET", "/api/load?application=app", ""))
	equal(t, "load", fmt.Sprint(l.Total, l.Completed, l.Cleared, l.Failed, l.Pending, l.Executing), "5 3 2 0 0 0")
	id := decode[api.Request](t, b.api("GET", done, "")).ID
	for query, want := range map[string]int{"status=cleared": 2, "status=failed": 0, "engine=1": 4, fmt.Sprintf("from=%d&to=%d", id+3, id+1): 3} {
		equal(t, query, len(decode[api.Page[api.Request]](t, b.api("GET", "/api/log?"+query, "")).Items), want)
	}
}

func TestReqHistorySize(t *testing.T) {
	t.Parallel()
	b := start(t, "ReqHistorySize = 5100\n[APPLICATIONS_LIST]\napp = mrb engine --echo --threads 16,,,,1")
	c := b.goClient(client.Options{})
	var callers sync.WaitGroup
	for range 52 {
		callers.Go(func() {
			for range 100 {
				if _, err := c.Call(t.Context(), &client.Request{Application: "app"}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	newest := b.get("app/newest").ok(t)
	log, _ := pagesOf[api.Request](b, "/api/log?limit=3000")
	equal(t, "requests kept", len(log), 5100)
	equal(t, "the first", fmt.Sprint(log[0].ID), newest.header.Get(api.HeaderRequestID))
	b.api("GET", fmt.Sprint("/api/requests/", log[0].ID-5200), "").fails(t, api.NotFound, api.NeverStarted)
}
