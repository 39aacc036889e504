package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// bodyFlags is the body that a command sends.
type bodyFlags struct {
	cmd            *cobra.Command
	data, dataFile string
}

func (f *bodyFlags) add(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringVarP(&f.data, "data", "d", "", "send `TEXT` as the body")
	cmd.Flags().StringVar(&f.dataFile, "data-file", "", "send `FILE` as the body; - is standard input")
	cmd.MarkFlagsMutuallyExclusive("data", "data-file")
}

// open returns the body as bytes, as a reader, or as neither. The reader fails when ctx
// ends, even while its source is silent.
func (f *bodyFlags) open(ctx context.Context, c *cli) ([]byte, io.Reader, error) {
	if f.cmd.Flags().Changed("data") {
		return []byte(f.data), nil, nil
	}
	if !f.cmd.Flags().Changed("data-file") {
		return nil, nil, nil
	}
	source, err := c.openInput(f.dataFile)
	if err != nil {
		return nil, nil, fmt.Errorf("--data-file: %w", err)
	}
	body, feed := io.Pipe()
	context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })
	// A read of standard input cannot be interrupted, so only the process's end waits for this.
	go func() {
		defer source.Close()
		_, err := io.Copy(feed, source)
		feed.CloseWithError(err)
	}()
	return nil, body, nil
}

// openInput opens a file or, for -, standard input.
func (c *cli) openInput(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.stdin), nil
	}
	return os.Open(path)
}

// readJSON decodes the one value of a file, and refuses a field that v does not have.
func (c *cli) readJSON(path string, v any) error {
	source, err := c.openInput(path)
	if err != nil {
		return err
	}
	defer source.Close()
	decoder := json.NewDecoder(source)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return usageError("read %s: %v", path, err)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return usageError("read %s: something follows the JSON object", path)
	}
	return nil
}
