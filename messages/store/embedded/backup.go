package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	backupMark = "mrb backup 1\n"
	frameSize  = 1 << 20
)

// Backup writes everything that was committed before the call. Commits go on
// meanwhile. Close cuts it short, but must wait for a write to w that is under way.
func (s *Store) Backup(w io.Writer) error {
	if _, err := io.WriteString(w, backupMark); err != nil {
		return err
	}
	var sum uint32
	var run, frame []byte
	send := func() error {
		frame = frame[:0]
		for _, part := range [][]byte{le.AppendUint32(nil, uint32(len(run))), run} {
			sum = checksum(sum, part)
			frame = le.AppendUint32(append(frame, part...), sum)
		}
		run = run[:0]
		_, err := w.Write(frame)
		return err
	}
	err := s.scan(nil, func(put change) error {
		if run = append(run, put.raw...); len(run) < frameSize {
			return nil
		}
		select {
		case <-s.stop:
			return errClosed
		default:
			return send()
		}
	})
	if err == nil && len(run) > 0 {
		err = send()
	}
	if err != nil {
		return err
	}
	return send()
}

// Verify reads a backup to its end, and fails if it is cut off or damaged.
func Verify(r io.Reader) error {
	return readBackup(r, func([]change) error { return nil })
}

// Restore makes a store in dir from a backup. It fails if dir has a store
// already, and leaves none behind if the backup is cut off or damaged.
func Restore(dir string, r io.Reader) error {
	f := folder{dir: dir}
	err := f.claim()
	if err == nil && f.hasData {
		err = refused("%s already holds a store: move it away first", dir)
	}
	if err == nil {
		err = f.create(func(d *dataFile) error {
			return readBackup(r, func(puts []change) error { return d.write(puts, whole) })
		})
	}
	if err := errors.Join(err, f.release()); err != nil {
		return fmt.Errorf("restore: %w", err)
	}
	return nil
}

var errBadBackup = errors.New("the backup is damaged")

// readBackup passes on each frame once it is known to be sound.
func readBackup(r io.Reader, use func([]change) error) error {
	mark, err := io.ReadAll(io.LimitReader(r, int64(len(backupMark))))
	if err != nil {
		return err
	}
	if string(mark) != backupMark {
		return errors.New("this is not an mrb backup, or is one of a newer format")
	}
	frames := frameReader{r: r}
	var p parser
	var before []byte
	for {
		run, err := frames.read(4)
		if err == nil {
			run, err = frames.read(le.Uint32(run))
		}
		if err != nil {
			return err
		}
		if len(run) == 0 {
			return frames.end()
		}
		if _, ok := p.parse(run); !ok {
			return errBadBackup
		}
		for _, c := range p.changes {
			if c.deletes || bytes.Compare(before, c.key()) >= 0 {
				return errBadBackup
			}
			before = append(before[:0], c.key()...)
		}
		if err := use(p.changes); err != nil {
			return err
		}
	}
}

type frameReader struct {
	r      io.Reader
	buffer bytes.Buffer
	sum    uint32
}

// read returns the next size bytes, if the checksum after them agrees.
func (f *frameReader) read(size uint32) ([]byte, error) {
	if size > math.MaxInt32-4 {
		return nil, errBadBackup
	}
	f.buffer.Reset()
	if _, err := io.CopyN(&f.buffer, f.r, int64(size)+4); errors.Is(err, io.EOF) {
		return nil, errors.New("the backup is cut off")
	} else if err != nil {
		return nil, fmt.Errorf("read the backup: %w", err)
	}
	data := f.buffer.Bytes()
	if f.sum = checksum(f.sum, data[:size]); f.sum != le.Uint32(data[size:]) {
		return nil, errBadBackup
	}
	return data[:size], nil
}

func (f *frameReader) end() error {
	extra, err := io.ReadAll(io.LimitReader(f.r, 1))
	if len(extra) > 0 {
		return fmt.Errorf("%w: it goes on after its end", errBadBackup)
	}
	return err
}
