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
	bind := loopback(port)
	if s.tls != nil {
		bind += " ssl crt " + certificate + " ssl-min-ver TLSv1.3 ciphersuites TLS_AES_128_GCM_SHA256"
	}
	return s.serve(port, 0, "haproxy", "-db", "-f", s.write("haproxy.cfg", haproxyConfig, set[haproxyThreads], bind, &lines))
}

// haproxyToEchoes starts two echo servers, and HAProxy in front of them.
func haproxyToEchoes(s *scope, set settings) (string, error) {
	servers, err := startServers(s, set)
	if err != nil {
		return "", err
	}
	return startHAProxy(s, set, servers, 0)
}
