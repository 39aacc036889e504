// Package history keeps the last ReqHistorySize requests.
package history

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/mrb-broker/mrb/api"
)

// Record is what is kept of a request. Times count from the broker's start.
type Record struct {
	ID          uint64
	Application string
	Priority    int
	Context     uint64
	Owner       string // who may see it without PasswordQuery
	User        string
	Client      netip.Addr
	Status      api.RequestStatus
	Engine      uint64
	Arrived     time.Duration
	Wait, Run   time.Duration
	HTTPStatus  int
	Async       bool
	Attempt     int
	Err         *api.Error

	text            []byte // the method, filter and program; reused, so a record costs no allocation
	filter, program uint8  // where they start
}

// SetText copies the request's own words, cut to a length that bounds the history's memory.
func (r *Record) SetText(method, filter, program []byte) {
	r.text = append(r.text[:0], method[:min(len(method), 32)]...)
	r.filter, r.text = uint8(len(r.text)), append(r.text, filter[:min(len(filter), 64)]...)
	r.program, r.text = uint8(len(r.text)), append(r.text, program[:min(len(program), 256)]...)
}

// View returns the record as the API shows it. epoch is the broker's start.
func (r *Record) View(epoch time.Time) api.Request {
	return api.Request{
		ID: r.ID, Application: r.Application, Priority: r.Priority, Context: r.Context,
		Method: string(r.text[:r.filter]), Filter: string(r.text[r.filter:r.program]), Program: string(r.text[r.program:]),
		User: r.User, Client: r.Client.String(), Status: r.Status, Engine: r.Engine,
		Arrived: epoch.Add(r.Arrived), WaitMS: api.Milliseconds(r.Wait), RunMS: api.Milliseconds(r.Run),
		Async: r.Async, Attempt: r.Attempt, HTTPStatus: r.HTTPStatus, Error: r.Err,
	}
}

// Ring holds the newest records, numbered from 1 in the order that they ended.
// Its caller locks it.
type Ring struct {
	records []Record
	size    int
	next    int // the place after the newest
	total   uint64
}

// Resize sets how many records are kept.
func (r *Ring) Resize(size int) {
	if size == r.size {
		return
	}
	inOrder := slices.Concat(r.records[r.next:], r.records[:r.next])
	r.records = inOrder[max(0, len(inOrder)-size):]
	r.size, r.next = size, len(r.records)
}

// Next returns the record to fill in, which may hold an old one's values.
func (r *Ring) Next() *Record {
	if len(r.records) < r.size {
		r.records = append(r.records, Record{})
	} else if r.next == r.size {
		r.next = 0
	}
	r.total++
	r.next++
	return &r.records[r.next-1]
}

// Newest yields numbers and records, from the newest whose number is under below. 0 starts at the newest of all.
func (r *Ring) Newest(below uint64) iter.Seq2[uint64, *Record] {
	return func(yield func(uint64, *Record) bool) {
		n, skip := len(r.records), uint64(0)
		if below > 0 && below <= r.total {
			skip = r.total - below + 1
		}
		for age := skip; age < uint64(n); age++ {
			if !yield(r.total-age, &r.records[(r.next-1-int(age)+n)%n]) {
				return
			}
		}
	}
}
