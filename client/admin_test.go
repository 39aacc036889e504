package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// adminOf returns an Admin whose inside port is served by handler.
func adminOf(t *testing.T, opts client.Options, handler http.HandlerFunc) *client.Admin {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	admin, err := client.NewAdmin(fmt.Sprint("127.0.0.1:", server.Listener.Addr().(*net.TCPAddr).Port-1), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(admin.Close)
	return admin
}

func TestAdminEncodesOperations(t *testing.T) {
	t.Parallel()
	sent := make(chan string, 1)
	a := adminOf(t, client.Options{}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- strings.TrimSpace(fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("Authorization"), string(body)))
		fmt.Fprint(w, "{}")
	})
	sends := func(want string) func(any, error) {
		return func(_ any, err error) {
			t.Helper()
			if got := <-sent; err != nil || got != want {
				t.Errorf("sent %s, with error %v; want %s", got, err, want)
			}
		}
	}
	ctx := context.Background()
	sends("GET /api/engines")(a.Engines(ctx, client.Query{}))
	sends("GET /api/log?application=a%26b&from=2&status=failed")(a.Log(ctx, client.Query{Application: "a&b", From: 2, Status: api.Failed}))
	sends(`PATCH /api/requests/7 {"priority":0}`)(a.Prioritize(ctx, 7, 0))
	sends(`POST /api/applications/a%20b%3F/start {"arguments":["-v"]}`)(a.Start(ctx, "a b?", "-v"))
	sends("POST /api/engines/3/stop")(a.StopEngine(ctx, 3, nil))
	sends("POST /api/engines/3/stop?timeout=0s")(a.StopEngine(ctx, 3, new(time.Duration)))
}

func TestAdminFindsThePasswordsUser(t *testing.T) {
	t.Parallel()
	tried := make(chan string, 8)
	a := adminOf(t, client.Options{Password: "read"}, func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		if tried <- user; user != api.UserQuery {
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(api.Refused(api.Authentication, "wrong"))
			return
		}
		fmt.Fprint(w, `{"total": 3}`)
	})
	for range 2 {
		if load, err := a.Load(t.Context(), ""); err != nil || load.Total != 3 {
			t.Error(load, err)
		}
	}
	if _, err := a.Reload(t.Context()); !errors.Is(err, api.Authentication) {
		t.Error(err)
	}
	if users := []string{<-tried, <-tried, <-tried, <-tried}; len(tried) > 0 || !slices.Equal(users, []string{"supervisor", "query", "query", "supervisor"}) {
		t.Errorf("it tried %v and %d more", users, len(tried))
	}
}

func TestAdminKnowsAnotherServer(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusFound, http.StatusNotFound} {
		a := adminOf(t, client.Options{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			fmt.Fprint(w, "<html>")
		})
		if _, err := a.Engines(t.Context(), client.Query{}); !errors.Is(err, client.ErrNoAnswer) || !strings.Contains(err.Error(), fmt.Sprint(status)) {
			t.Errorf("status %d gives %v", status, err)
		}
	}
}
