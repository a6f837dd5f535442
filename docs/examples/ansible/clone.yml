# A VM on each of three nodes, from one template that is only on pve1's own disk.
#
#   export PROXMOX_HOST=pvegate.example.com:8006
#   export PROXMOX_USER=ci@pve PROXMOX_TOKEN_ID=provision PROXMOX_TOKEN_SECRET=SECRET
#   REQUESTS_CA_BUNDLE=$PWD/pvegate-ca.pem ansible-playbook -i inventory.yml clone.yml
#
# This is for Debian 12's ansible and python3-proxmoxer. If you have the collection
# community.proxmox, write that in place of community.general. Its release 2.1.0
# does not look for a VM of the same name, so it makes three more on every run.

- name: Make the VMs
  hosts: web
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    template_id: 9000
    template_node: pve1

  module_defaults:
    community.general.proxmox_kvm:
      # The port goes here, because Debian 12's module has no api_port.
      api_host: "{{ lookup('env', 'PROXMOX_HOST') }}"
      api_user: "{{ lookup('env', 'PROXMOX_USER') }}"
      api_token_id: "{{ lookup('env', 'PROXMOX_TOKEN_ID') }}"
      api_token_secret: "{{ lookup('env', 'PROXMOX_TOKEN_SECRET') }}"
      validate_certs: true
      # The default of 30 s is too short, since time in pvegate's queue counts too.
      timeout: 1800

  tasks:
    # There is no newid, so pvegate gives each VM its ID.
    - name: Clone the template
      community.general.proxmox_kvm:
        name: "{{ inventory_hostname }}"
        clone: template  # Any word will do, because vmid says what to clone.
        vmid: "{{ template_id }}"
        node: "{{ template_node }}"
        target: "{{ node }}"
        full: true
      register: vm
      # If another has just taken the new ID, the module makes nothing and returns the template's.
      failed_when: vm is failed or vm.vmid | int == template_id | int

    - name: Start the VM
      community.general.proxmox_kvm:
        vmid: "{{ vm.vmid }}"
        state: started
