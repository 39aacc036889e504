package main

// With startsecs=0 no exit counts as a failed start, so supervisord never backs off.
const supervisordConfig = `[supervisord]
nodaemon=true
childlogdir=.
[program:echo]
command="%s" echo %s
autorestart=true
startsecs=0
stopsignal=KILL
`

// startSupervised runs an echo server under supervisord, and returns the server's address.
func startSupervised(s *scope) (string, error) {
	port := s.freePort()
	return s.serve(port, 0, "supervisord", "-c", s.write("supervisord.conf", supervisordConfig, s.programs["self"], loopback(port)))
}
