# The endpoint and token come from PROXMOX_URL, PROXMOX_USERNAME and PROXMOX_TOKEN.
variable "name" { type = string }
variable "node" { type = string }
variable "storage" { type = string }
variable "template" { type = number }

source "proxmox-clone" "image" {
  node          = var.node
  clone_vm_id   = var.template
  vm_name       = var.name
  template_name = var.name

  cloud_init              = true
  cloud_init_storage_pool = var.storage

  # No guest boots, so there is nothing to log in to.
  communicator = "none"
}

build {
  sources = ["source.proxmox-clone.image"]
}
