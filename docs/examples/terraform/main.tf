# Six VMs on three nodes, from one template that is only on pve1's own disk.
#
#   export PROXMOX_VE_ENDPOINT=https://pvegate.example.com:8006
#   export PROXMOX_VE_API_TOKEN='ci@pve!provision=SECRET'
#   terraform init
#   SSL_CERT_FILE=pvegate-ca.pem terraform apply

terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "nodes" {
  default = ["pve1", "pve2", "pve3"]
}

variable "template" {
  default = 9000
}

resource "proxmox_virtual_environment_vm" "web" {
  count     = 6
  name      = "web${count.index + 1}"
  node_name = element(var.nodes, count.index)

  # The VM has no vm_id of its own, so pvegate gives it one. Nor does the clone
  # name the template's node: pvegate finds the template, and brings the clone over.
  clone {
    vm_id = var.template
  }
}
