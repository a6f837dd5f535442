//go:build !unix

package main

func giveToOwnerOfDir(string) error { return nil }
