package command

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/mrb-broker/mrb/engines/engine"
)

const (
	plainText   = "text/plain; charset=utf-8"
	maxInMemory = 1 << 20 // of a run's held output; the rest waits on disk
	sniffed     = 512     // as much as http.DetectContentType looks at
)

// output turns what a run writes into the body of its reply.
type output struct {
	reply       *engine.Reply
	contentType string
	stream      bool
	limit       int64 // of what is held; 0 is none

	begun   bool // the reply has its headers
	held    bytes.Buffer
	spill   *os.File
	spilled int64
}

// take reads all of stdout: into the reply if that streams, and otherwise to hold it for send.
func (o *output) take(stdout io.Reader) error {
	if o.stream {
		_, err := io.Copy(o, stdout)
		return err
	}
	if o.limit <= 0 {
		return o.hold(stdout)
	}
	if err := o.hold(io.LimitReader(stdout, o.limit)); err != nil {
		return err
	}
	if n, _ := stdout.Read(make([]byte, 1)); n > 0 {
		return fmt.Errorf("the command's output passed MaxOutputSize (%d bytes); raise that, or set Stream = Y", o.limit)
	}
	return nil
}

func (o *output) hold(stdout io.Reader) error {
	n, err := o.held.ReadFrom(io.LimitReader(stdout, maxInMemory))
	if err != nil || n < maxInMemory {
		return err
	}
	if o.spill, err = os.CreateTemp("", "mrb-output-"); err == nil {
		_ = os.Remove(o.spill.Name()) // so that a killed engine leaves nothing; Windows must wait for discard
		o.spilled, err = io.Copy(o.spill, stdout)
	}
	if err != nil {
		return fmt.Errorf("hold the command's output: %w", err)
	}
	return nil
}

// Write sends p at once.
func (o *output) Write(p []byte) (int, error) {
	o.begin(p)
	n, err := o.reply.Write(p)
	if err == nil {
		err = o.reply.Flush()
	}
	return n, err
}

// send replies with what take has held.
func (o *output) send() error {
	if o.begun {
		return nil
	}
	return o.sendWhole(o.held.Bytes(), o.spill, 0, o.spilled)
}

// sendFile replies with the file {output}.
func (o *output) sendFile(path string) error {
	// Opening a named pipe would wait for ever.
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		o.reply.Header.Add(HeaderExitCode, "0")
		answer(o.reply, http.StatusInternalServerError, "the command ended with exit code 0, but wrote no file {output}")
		return nil //nolint:nilerr // the reply tells it
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	first := make([]byte, min(sniffed, info.Size()))
	if _, err := io.ReadFull(file, first); err != nil {
		return fmt.Errorf("read {output}: %w", err)
	}
	return o.sendWhole(first, file, int64(len(first)), info.Size())
}

// sendWhole replies with first, and then with the bytes of file from start to end.
func (o *output) sendWhole(first []byte, file *os.File, start, end int64) error {
	o.reply.Header.Add("Content-Length", strconv.FormatInt(int64(len(first))+end-start, 10))
	o.begin(first)
	_, err := o.reply.Write(first)
	if err == nil && start < end {
		_, err = io.CopyN(o.reply, io.NewSectionReader(file, start, end-start), end-start)
	}
	return err
}

// begin types the reply. A guess is never a type in which a browser runs scripts,
// since the output may be a requester's own text.
func (o *output) begin(first []byte) {
	if o.begun {
		return
	}
	o.begun = true
	contentType := o.contentType
	if contentType == "" {
		if contentType = http.DetectContentType(first); strings.HasPrefix(contentType, "text/html") || strings.HasPrefix(contentType, "text/xml") {
			contentType = plainText
		}
		o.reply.Header.Add("X-Content-Type-Options", "nosniff")
	}
	o.reply.Header.Add("Content-Type", contentType)
}

func (o *output) discard() {
	if o.spill != nil {
		o.spill.Close()
		if runtime.GOOS == "windows" {
			os.Remove(o.spill.Name())
		}
	}
}
