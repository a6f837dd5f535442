apiVersion: v2
name: pvegate
description: A proxy for Proxmox VE that gives every caller its own VMID and queues clones
# deploy/release replaces both with the release's version.
version: 0.0.0
appVersion: local
# The pods pause before they stop, with a sleep action that older clusters lack.
kubeVersion: ">=1.30.0-0"
