// Package harm tests that pvegate does no harm that Proxmox alone would not:
// no text crashes it, no disk is lost, no refused call runs, and no caller
// crowds out the rest. Its tests see only what a client or an operator sees.
package harm
