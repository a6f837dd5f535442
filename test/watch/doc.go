// Package watch tests what pvegate records of the calls that pass through it: the audit trail, and the report of watch mode.
package watch
