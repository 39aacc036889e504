package client

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mrb-broker/mrb/api"
)

const (
	resultsPath = "/results"
	longestWait = time.Hour // that the broker holds one call for a result
)

// Forever is the wait for a result that leaves it to the context to end the wait.
const Forever time.Duration = math.MaxInt64

// SubmitOptions is what an asynchronous request has beyond a Request.
type SubmitOptions struct {
	Delay          time.Duration // start no sooner than this
	IdempotencyKey string        // makes it safe to submit again after an unknown outcome
}

// Submit returns once req is on disk. The request then runs at least once, and whoever
// knows its Location can fetch its result or cancel it.
func (c *Client) Submit(ctx context.Context, req *Request, opts SubmitOptions) (accepted api.Accepted, err error) {
	async := *req
	async.Header = slices.Clip(req.Header)
	async.Header.Add(api.HeaderPrefer, "respond-async")
	addTime(&async.Header, api.HeaderDelay, opts.Delay)
	addText(&async.Header, api.HeaderIdempotencyKey, opts.IdempotencyKey)
	reply, err := c.Call(ctx, &async)
	if err != nil {
		return accepted, err
	}
	if reply.Engine() != 0 {
		return accepted, api.Interrupted(api.Conflict, "the application %q has ControlHeaders = N, so the request ran at once, with status %d, and no result is kept",
			req.Application, reply.Status)
	}
	err = decode(reply, &accepted)
	return accepted, err
}

// PendingError is the error of a result whose request has not ended.
type PendingError struct{ api.Accepted }

func (e *PendingError) Error() string {
	return fmt.Sprintf("request %d has not ended: it is %s", e.ID, e.Status)
}

// Result returns the engine's reply to an asynchronous request. It waits for the request's
// end for up to wait, rounded up to seconds, and then fails with a *PendingError. A request that
// ended without a reply gives the broker's error, such as api.DeadLetter or api.RequestCleared.
func (c *Client) Result(ctx context.Context, location string, wait time.Duration) (*Reply, error) {
	reply, body, err := c.OpenResult(ctx, location, wait)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if reply.Body, err = io.ReadAll(body); err != nil {
		return nil, err
	}
	return reply, nil
}

// OpenResult is Result with the body in a reader, as in Open.
func (c *Client) OpenResult(ctx context.Context, location string, wait time.Duration) (*Reply, io.ReadCloser, error) {
	for began := time.Now(); ; {
		req := &Request{Program: resultPath(location), Method: http.MethodGet}
		left := max(wait, 0) - time.Since(began)
		if left > 0 {
			req.Header.Add(api.HeaderPrefer, "wait="+seconds((min(left, longestWait)+time.Second-1).Truncate(time.Second)))
		}
		reply, body, err := c.Open(ctx, req)
		if err != nil || reply.Status != http.StatusAccepted || reply.Header.Get(api.HeaderPending) != "Y" {
			return reply, body, err
		}
		reply.Body, err = io.ReadAll(body)
		body.Close()
		pending := new(PendingError)
		if err == nil {
			err = decode(reply, &pending.Accepted)
		}
		if err != nil {
			return nil, nil, err
		}
		if time.Since(began) >= wait {
			return nil, nil, pending
		}
	}
}

// Cancel cancels an asynchronous request or, if it has ended, removes its result.
func (c *Client) Cancel(ctx context.Context, location string) error {
	reply, err := c.Call(ctx, &Request{Program: resultPath(location), Method: http.MethodDelete})
	if err == nil && reply.Status != http.StatusNoContent {
		err = unexpected(reply)
	}
	return err
}

// resultPath takes a location, its URL or its last part alone. No text leads outside resultsPath.
func resultPath(location string) string {
	return pathOf(resultsPath, location[strings.LastIndexByte(location, '/')+1:])
}
