package api

import (
	"bytes"
	"fmt"
	"iter"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The headers that the broker reads from a request or adds to a reply.
const (
	HeaderPriority   = "Mrb-Priority"
	HeaderFilter     = "Mrb-Filter"
	HeaderContext    = "Mrb-Context"
	HeaderContextEnd = "Mrb-Context-End"
	HeaderRequestID  = "Mrb-Request-Id"
	HeaderEngine     = "Mrb-Engine"
	HeaderError      = "Mrb-Error"
)

// NewContext is the value of HeaderContext that opens a context.
const NewContext = "new"

// Header is HTTP header lines, each "Name: value\r\n". It stays text from
// requester to engine and back, so passing it on costs one copy.
type Header []byte

// Add appends a line. Control characters in value become spaces, and characters
// that a name cannot hold become hyphens, so neither can start another line.
func (h *Header) Add(name, value string) {
	b := *h
	for i := range len(name) {
		if httpguts.IsTokenRune(rune(name[i])) {
			b = append(b, name[i])
		} else {
			b = append(b, '-')
		}
	}
	b = append(b, ": "...)
	for i := range len(value) {
		if isControl(value[i]) {
			b = append(b, ' ')
		} else {
			b = append(b, value[i])
		}
	}
	b = append(b, "\r\n"...)
	*h = b
}

// All yields each name and value, as parts of h.
func (h Header) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(h) {
			if name, value := splitLine(line); len(name) > 0 && !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the first value of the named header, or "".
func (h Header) Get(name string) string {
	for n, value := range h.All() {
		if len(n) == len(name) && strings.EqualFold(string(n), name) {
			return string(value)
		}
	}
	return ""
}

// Check returns an error unless every line is a valid HTTP header.
func (h Header) Check() error {
	for line := range bytes.Lines(h) {
		name, value := splitLine(line)
		var faults uint8
		for _, c := range name {
			faults |= unfit[c] & inName
		}
		for _, c := range value {
			faults |= unfit[c] & inValue
		}
		if faults != 0 || len(name) == 0 && len(bytes.TrimRight(line, "\r\n")) > 0 {
			return fmt.Errorf(`the header line %.40q is not "Name: value" without control characters`, name)
		}
	}
	return nil
}

const inName, inValue = 1, 2

// unfit says where in a line each byte cannot be. Every header of every request is looked up here.
var unfit = func() (table [256]uint8) {
	for c := range table {
		if !httpguts.IsTokenRune(rune(c)) {
			table[c] |= inName
		}
		if isControl(byte(c)) {
			table[c] |= inValue
		}
	}
	return table
}()

// splitLine gives no name for a line without a colon.
func splitLine(line []byte) (name, value []byte) {
	colon := bytes.IndexByte(line, ':')
	if colon < 0 {
		return nil, nil
	}
	start, end := colon+1, len(line)
	for end > start && (line[end-1] == '\n' || line[end-1] == '\r' || line[end-1] == ' ' || line[end-1] == '\t') {
		end--
	}
	for start < end && (line[start] == ' ' || line[start] == '\t') {
		start++
	}
	return line[:colon], line[start:end]
}

func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }
