package front

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/internal/wire"
	"github.com/mrb-broker/mrb/messages"
)

const (
	// streamType is a line of JSON for each message, followed by its body and a line end.
	streamType    = "application/vnd.mrb.messages"
	defaultWindow = 256
)

func settle(apply func(*messages.Core, string, api.Receipts) (api.Count, error)) handler {
	return func(f *Front, op *operation) (any, error) {
		var r api.Receipts
		if op.decode(&r); len(r.Receipts) == 0 {
			op.fail(`send {"receipts": [...]}, with the receipt of each delivery`)
		}
		if op.err != nil {
			return nil, op.err
		}
		return apply(f.Messages, op.parameter, r)
	}
}

func (f *Front) receive(op *operation) (any, error) {
	limit, wait := op.count("max", 1), op.wait(longestResultWait)
	if op.err != nil {
		return nil, op.err
	}
	consumer, err := op.consumer(0)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(op.ctx, wait)
	defer cancel()
	deliveries, err := consumer.Next(ctx, limit)
	page, receipts := api.Page[api.Message]{Items: []api.Message{}}, api.Receipts{}
	for _, d := range deliveries {
		view := d.View()
		body, fault := d.Bytes()
		if view.Content = api.ContentOf(body); fault == nil { // otherwise it has just been purged
			page.Items, receipts.Receipts = append(page.Items, view), append(receipts.Receipts, d.Receipt)
		}
	}
	if op.ctx.Err() != nil && len(deliveries) > 0 {
		_, _ = f.Messages.Return(op.parameter, receipts) // if this fails, their leases run out
		return nil, errLeft
	}
	return page, err
}

func (f *Front) consume(op *operation) (any, error) {
	window := op.count("window", defaultWindow)
	if op.err != nil {
		return nil, op.err
	}
	consumer, err := op.consumer(window)
	if err != nil {
		return nil, err
	}
	r := response{status: http.StatusOK, header: ownHeader(streamType)}
	r.header.Add(api.HeaderLease, consumer.Lease.String())
	r.write = func(w io.Writer) error {
		defer func() {
			if op.withdrawn() || f.ctx.Err() != nil {
				consumer.Leave()
			} else {
				consumer.Close()
			}
		}()
		return push(op.ctx, consumer, window, w)
	}
	return r, nil
}

func push(ctx context.Context, consumer *messages.Consumer, window int, w io.Writer) error {
	out := bufio.NewWriterSize(w, wire.MaxChunk) // it keeps its first error for Flush
	lines := json.NewEncoder(out)
	for ctx.Err() == nil {
		deliveries, err := consumer.Next(ctx, window)
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			_ = lines.Encode(d.View())
			if _, _ = out.Write(d.Body); d.Large != nil {
				if _, err := io.Copy(out, io.NewSectionReader(d.Large, 0, d.Size())); err != nil {
					return err
				}
				d.Large = nil // with the chunk that it holds
			}
			_ = out.WriteByte('\n')
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return errLeft
}
