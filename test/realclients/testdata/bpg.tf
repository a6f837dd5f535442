# The endpoint and token come from PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "prefix" { type = string }
variable "vms" { type = number }
variable "node" { type = string }
variable "storage" { type = string }
variable "template" { type = number }

variable "retries" {
  type    = number
  default = null
}

resource "proxmox_virtual_environment_vm" "vm" {
  count     = var.vms
  name      = "${var.prefix}-${count.index}"
  node_name = var.node

  clone {
    vm_id   = var.template
    retries = var.retries
  }

  # The template has no cloud-init drive, so each VM takes the storage lock a second time.
  initialization {
    datastore_id = var.storage
    ip_config {
      ipv4 { address = "dhcp" }
    }
  }
}
