// Package teams tests the rules that an operator sets: ranges, priorities, limits and ID reuse.
package teams
