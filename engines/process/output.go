package process

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	maxLine     = 8 << 10
	tailLines   = 10
	maxTailLine = 512

	// drainLimit bounds the wait for the end of output, which never
	// comes while a process outside the family holds a pipe.
	drainLimit = time.Second
)

// output drains a process's pipes, hands on their lines and keeps the last few.
type output struct {
	deliver func(stream string, line []byte)
	pipes   []*os.File
	readers sync.WaitGroup

	mu   sync.Mutex
	tail [tailLines][]byte // a ring, whose oldest line is at next
	next int
}

// pipe starts reading a new pipe, and returns the end for cmd, which the caller closes.
func (o *output) pipe(cmd *exec.Cmd, stream string) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("make a pipe for %s: %w", stream, err)
	}
	o.pipes = append(o.pipes, r)
	o.readers.Go(func() {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 512), 8*maxLine) // grows only for long lines
		lines.Split(splitLines)
		for lines.Scan() {
			o.write(stream, lines.Bytes())
		}
	})
	return childEnd(w, cmd), nil
}

// splitLines is bufio.ScanLines, except that it cuts a long line between characters.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	const window = maxLine + len("\r\n")
	advance, line, err = bufio.ScanLines(data[:min(len(data), window)], atEOF || len(data) >= window)
	if len(line) <= maxLine {
		return advance, line, err
	}
	for cut := maxLine; cut > maxLine-utf8.UTFMax; cut-- {
		if utf8.RuneStart(line[cut]) {
			return cut, line[:cut], nil
		}
	}
	return maxLine, line[:maxLine], nil
}

func (o *output) write(stream string, line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(bytes.TrimSpace(line)) > 0 {
		o.tail[o.next] = append(o.tail[o.next][:0], line[:min(len(line), maxTailLine)]...)
		o.next = (o.next + 1) % tailLines
	}
	if o.deliver != nil {
		o.deliver(stream, line)
	}
}

// finish reads what is left and returns the last lines.
func (o *output) finish() (tail []string) {
	limit := time.AfterFunc(drainLimit, o.close)
	o.readers.Wait()
	limit.Stop()
	o.close()
	for i := range tailLines {
		if line := o.tail[(o.next+i)%tailLines]; line != nil {
			tail = append(tail, strings.ToValidUTF8(string(line), "\uFFFD"))
		}
	}
	return tail
}

// close stops reading. No line is delivered after it returns.
func (o *output) close() {
	for _, pipe := range o.pipes {
		pipe.Close()
	}
	o.readers.Wait()
}
