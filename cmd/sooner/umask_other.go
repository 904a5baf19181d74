//go:build !unix

package main

// keepFilesPrivate has nothing to do where files inherit the access of the user's folder.
func keepFilesPrivate() {}
