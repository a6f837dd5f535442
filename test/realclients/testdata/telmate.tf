# The endpoint and token come from PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET.
terraform {
  required_providers {
    proxmox = { source = "telmate/proxmox" }
  }
}

variable "prefix" { type = string }
variable "vms" { type = number }
variable "node" { type = string }
variable "targets" { # The nodes to spread the VMs over, if not the template's.
  type    = list(string)
  default = []
}
variable "storage" { type = string }
variable "template" { type = number }

provider "proxmox" {
  # With verification on, the provider offers HTTP/2, which has no reason phrases.
  pm_tls_insecure = false
  pm_parallel     = 10

  # The check asks for more than this file needs.
  pm_minimum_permission_check = false
}

resource "proxmox_vm_qemu" "vm" {
  count       = var.vms
  name        = "${var.prefix}-${count.index}"
  target_node = element(coalescelist(var.targets, [var.node]), count.index)
  clone_id    = var.template
  os_type     = "cloud-init"
  ipconfig0   = "ip=dhcp"

  # Fixed pauses that only a real guest needs.
  clone_wait      = 0
  additional_wait = 0

  # The template's disk is smaller, so the provider also resizes it. The format must be the
  # template's: after a move to another, the provider names the old volume, and Proxmox refuses that.
  disks {
    scsi {
      scsi0 {
        disk {
          storage = var.storage
          size    = "2G"
          format  = "qcow2"
        }
      }
    }
    ide {
      ide2 {
        cloudinit { storage = var.storage }
      }
    }
  }
}
