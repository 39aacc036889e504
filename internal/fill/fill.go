// Package fill reads a body a buffer at a time.
package fill

import "io"

// From reads until p is full or r ends. Unlike with io.ReadFull, only r's own errors
// are errors: a body that broke off must not look like one that has ended.
func From(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	if err == io.EOF {
		err = nil
	}
	return n, err
}
