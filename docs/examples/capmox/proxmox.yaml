# Machines on three nodes, from one template that is only on pve1's own disk.
#
# Point capmox at pvegate, with PROXMOX_URL: "https://pvegate.example.com:8006" in clusterctl.yaml.
# Then give these settings to the ProxmoxCluster and to each ProxmoxMachineTemplate that
# `clusterctl generate cluster` prints. The other objects stay as they are.

apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxCluster
metadata:
  name: web
spec:
  # capmox spreads the machines over these. None but pve1 needs the template, or shared storage.
  allowedNodes: [pve1, pve2, pve3]
  controlPlaneEndpoint: {host: 203.0.113.2, port: 6443}
  ipv4Config: {addresses: [203.0.113.10-203.0.113.250], prefix: 24, gateway: 203.0.113.1}
  dnsServers: [203.0.113.1]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: web-worker
spec:
  template:
    # There is no vmIDRange, so pvegate gives each machine its ID.
    spec:
      sourceNode: pve1
      templateID: 9000
      full: true
      pool: capmox
      numCores: 4
      memoryMiB: 2048
      disks:
        bootVolume: {disk: scsi0, sizeGb: 20}
      network:
        networkDevices:
          - {name: net0, bridge: vmbr0, defaultIPv4: true}
