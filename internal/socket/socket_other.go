//go:build !linux || 386

// Package socket reads and writes TCP connections without telling the Go scheduler, on Linux.
package socket

import "net"

// Quicken returns conn as it is.
func Quicken(conn net.Conn) net.Conn { return conn }
