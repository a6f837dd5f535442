// Package realclients runs the real Terraform providers, Packer, capmox and Ansible against the
// simulator, through pvegate and as a control without it. It also runs the files in docs/examples.
//
// The Ansible tests need Debian's packages ansible and python3-proxmoxer. Any other test
// runs when variables give the paths of its programs, and skips otherwise:
//
//	PVEGATE_TEST_TOFU            tofu or terraform
//	PVEGATE_TEST_BPG             bpg's terraform-provider-proxmox
//	PVEGATE_TEST_TELMATE         Telmate's terraform-provider-proxmox
//	PVEGATE_TEST_PACKER          packer
//	PVEGATE_TEST_PACKER_PLUGIN   packer-plugin-proxmox
//	PVEGATE_TEST_CAPMOX          cluster-api-provider-proxmox's controller
//	PVEGATE_TEST_KUBE_APISERVER  kube-apiserver
//	PVEGATE_TEST_ETCD            etcd
//	PVEGATE_TEST_CRDS            the config/crd/bases directories of capmox, cluster-api and
//	                             cluster-api-ipam-provider-in-cluster, joined as in PATH
//
// The clients and pvegate both count on Proxmox's real timeouts, so the
// simulator keeps them, and a test takes one to five minutes:
//
//	go test -v -timeout 30m -parallel 4 ./test/realclients
//
// Terraform runs as four applies at once, of ten VMs each, with one token and certificate
// verification on. Each capmox test has its own etcd, API server and controller, and plays the
// part of Cluster API's own controllers. Packer's ISO builds are not covered. Nothing is
// reached but the servers that the tests start on loopback.
package realclients
