// Package busy tests what clients meet when a guest, a storage or the cluster is
// busy, through pvegate and directly. It sees pvegate only as a client does.
package busy
