package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// caller prepares the nth caller, and returns what it repeats. That must return when the scope ends.
type caller func(n int) (once func() error, err error)

// closedLoop runs callers that each send again as soon as they have their answer. The
// clock starts when all are prepared, and the first error aborts the scope.
func closedLoop(s *scope, w work, set settings, prepare caller) (result, error) {
	runtime.GOMAXPROCS(cmp.Or(set[callerProcs], halfOfCores()))
	overdue := time.AfterFunc(w.duration+patience, func() { s.abort(errors.New("replies were still missing long after the run")) })
	defer overdue.Stop()
	each := func(f func(n int) error) {
		var callers sync.WaitGroup
		for n := range w.callers {
			callers.Go(func() {
				if err := f(n); err != nil {
					s.abort(err)
				}
			})
		}
		callers.Wait()
	}
	once, times := make([]func() error, w.callers), make([][]time.Duration, w.callers)
	each(func(n int) (err error) {
		once[n], err = prepare(n)
		return err
	})
	began := time.Now()
	each(func(n int) error {
		for sent := time.Since(began); sent < w.duration && s.ctx.Err() == nil; {
			if err := once[n](); err != nil {
				return err
			}
			now := time.Since(began)
			times[n], sent = append(times[n], now-sent), now
		}
		return nil
	})
	elapsed := time.Since(began)
	all := slices.Concat(times...)
	if len(all) == 0 {
		s.abort(errors.New("no request was answered"))
	}
	if err := context.Cause(s.ctx); err != nil {
		return result{}, err
	}
	return result{Completed: len(all), Rate: float64(len(all)) / elapsed.Seconds(), P99: percentile(all, 99)}, nil
}

func (w work) body() []byte { return bytes.Repeat([]byte("x"), w.size) }

// checkEcho makes sure that a reply is a success, and as long as its request.
func (w work) checkEcho(status, size int) error {
	if status/100 != 2 || size != w.size {
		return fmt.Errorf("the reply to %d bytes has status %d and %d bytes", w.size, status, size)
	}
	return nil
}
