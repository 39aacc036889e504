package main

import "strings"

const nginxWorkers = "worker_processes"

const nginxConfig = `daemon off;
pid nginx.pid;
worker_processes %d;
events { worker_connections 4000; }
http {
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  upstream servers {
    least_conn;
    server %s;
    keepalive 512;
    keepalive_requests 1000000000;
  }
  server {
    listen %s reuseport;
    location / {
      proxy_pass http://servers;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
    }
  }
}
`

// nginxToEchoes starts two echo servers and nginx in front of them, and returns its address.
func nginxToEchoes(s *scope, set settings) (string, error) {
	servers, err := startServers(s, set)
	if err != nil {
		return "", err
	}
	port := s.freePort()
	config := s.write("nginx.conf", nginxConfig, set[nginxWorkers], strings.Join(servers, "; server "), loopback(port))
	return s.serve(port, 0, "nginx", "-p", s.dir, "-e", "stderr", "-c", config)
}
