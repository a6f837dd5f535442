// Package realclients runs the real Terraform providers and Packer against the
// simulator, through pvegate and without it.
//
// A test runs when variables give the paths of its programs, and skips otherwise:
//
//	PVEGATE_TEST_TOFU           tofu or terraform
//	PVEGATE_TEST_BPG            bpg's terraform-provider-proxmox
//	PVEGATE_TEST_TELMATE        Telmate's terraform-provider-proxmox
//	PVEGATE_TEST_PACKER         packer
//	PVEGATE_TEST_PACKER_PLUGIN  packer-plugin-proxmox
//
// The clients and pvegate both count on Proxmox's real timeouts, so the
// simulator keeps them, and a test takes one to five minutes:
//
//	go test -v -timeout 30m ./test/realclients
package realclients
