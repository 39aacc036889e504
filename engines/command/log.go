package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// requestLog marks each line with the request whose run wrote it.
type requestLog struct {
	out     io.Writer
	request uint64
}

// take logs all of r. A line longer than the reader's buffer comes in parts.
func (l requestLog) take(r io.Reader) error {
	for lines := bufio.NewReader(r); ; {
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		l.line(line)
	}
}

// line is one write, so that the lines of two runs do not mix. A broken log fails no request.
func (l requestLog) line(text []byte) { fmt.Fprintf(l.out, "request %d: %s\n", l.request, text) }
