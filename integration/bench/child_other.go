//go:build !linux

package main

import "syscall"

// childAttributes lets the program compile. It runs only on Linux, since it reads /proc.
func childAttributes() *syscall.SysProcAttr { return nil }
