package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
)

// beanstalkd syncs its log before it answers each put. Its protocol gives each publisher a connection.
func beanstalkd() *side {
	return &side{name: "beanstalkd -f0", knobs: []knob{threads(callerProcs)}, run: func(s *scope, w work, set settings) (result, error) {
		port := s.freePort()
		address, err := s.serve(port, 0, "beanstalkd", "-l", "127.0.0.1", "-p", strconv.Itoa(port), "-b", s.dir, "-f0")
		if err != nil {
			return result{}, err
		}
		put := fmt.Appendf(nil, "put 0 0 60 %d\r\n%s\r\n", w.size, w.body())
		return closedLoop(s, w, set, func(int) (func() error, error) {
			conn, err := s.dial(address)
			in := bufio.NewReader(conn)
			return func() error {
				if _, err := conn.Write(put); err != nil {
					return err
				}
				line, err := in.ReadSlice('\n')
				if err == nil && !bytes.HasPrefix(line, []byte("INSERTED ")) {
					err = fmt.Errorf("beanstalkd answered %s", bytes.TrimSpace(line))
				}
				return err
			}, err
		})
	}}
}
