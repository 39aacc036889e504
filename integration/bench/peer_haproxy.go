package main

import (
	"fmt"
	"strings"
)

const haproxyThreads = "nbthread"

const haproxyConfig = `global
  nbthread %d
  maxconn 4000
defaults
  mode http
  timeout connect 30s
  timeout client 30s
  timeout server 30s
listen bench
  bind %s
  balance leastconn
  http-reuse always
%s`

// startHAProxy returns its address. maxconn caps each server's requests, unless it is 0.
func startHAProxy(s *scope, set settings, servers []string, maxconn int) (string, error) {
	var lines strings.Builder
	for i, address := range servers {
		fmt.Fprintf(&lines, "  server s%d %s maxconn %d\n", i, address, maxconn)
	}
	port := s.freePort()
	return s.serve(port, 0, "haproxy", "-db", "-f", s.write("haproxy.cfg", haproxyConfig, set[haproxyThreads], loopback(port), &lines))
}

// haproxyToEchoes starts two echo servers, and HAProxy in front of them.
func haproxyToEchoes(s *scope, set settings) (string, error) {
	servers, err := startServers(s, set)
	if err != nil {
		return "", err
	}
	return startHAProxy(s, set, servers, 0)
}
