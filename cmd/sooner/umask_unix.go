//go:build unix

package main

import "syscall"

// keepFilesPrivate closes the moment between making the socket and setting its mode.
func keepFilesPrivate() { syscall.Umask(0o077) }
