package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mrb-broker/mrb/api"
)

// postAsync posts an asynchronous request, whatever the answer.
func (b *broker) postAsync(target, body string, header ...string) reply {
	b.t.Helper()
	return b.post(target, body, append([]string{api.HeaderPrefer, "respond-async"}, header...)...)
}

// async is postAsync for a request that must be stored.
func (b *broker) async(target, body string, header ...string) api.Accepted {
	b.t.Helper()
	return b.postAsync(target, body, header...).pending(b.t)
}

// pending requires the broker's own 202.
func (r reply) pending(t *testing.T) api.Accepted {
	t.Helper()
	a := decode[api.Accepted](t, r)
	equal(t, "the answer", fmt.Sprint(r.status, r.header.Get(api.HeaderPending), r.header.Get("Location")), fmt.Sprint(202, "Y", a.Location))
	return a
}

// poll fetches a result without waiting.
func (b *broker) poll(a api.Accepted) reply {
	b.t.Helper()
	return b.do("GET", b.outside(a.Location), "")
}

// result waits for the request's end.
func (b *broker) result(a api.Accepted) reply {
	b.t.Helper()
	r := b.do("GET", b.outside(a.Location), "", api.HeaderPrefer, fmt.Sprint("wait=", patience.Seconds()))
	if r.header.Get(api.HeaderPending) != "" {
		b.t.Fatalf("waited in vain for the result of %s", r.body)
	}
	return r
}

func (b *broker) cancelAsync(a api.Accepted) {
	b.t.Helper()
	equal(b.t, "DELETE", b.do("DELETE", b.outside(a.Location), "").status, 204)
}

func requestPath(a api.Accepted) string { return fmt.Sprint("/api/requests/", a.ID) }

// shown is the request as the queries show it.
func (b *broker) shown(a api.Accepted) api.Request {
	b.t.Helper()
	return decode[api.Request](b.t, b.api("GET", requestPath(a), ""))
}

// attemptsOf waits until the log has n attempts at the request, and returns them, oldest first.
func (b *broker) attemptsOf(a api.Accepted, n int) (attempts []api.Request) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("request %d is in the log %d times", a.ID, n), func() bool {
		attempts = slices.DeleteFunc(list[api.Request](b, "log", ""), func(v api.Request) bool { return v.ID != a.ID })
		return len(attempts) == n
	})
	slices.Reverse(attempts)
	return attempts
}

func (r reply) attempt() string { return r.header.Get(api.HeaderAttempt) }
