# deploy/release runs this in a directory that holds one release archive's files.
name: pvegate
arch: ${DEB_ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
priority: optional
maintainer: pvegate maintainers
license: Apache-2.0
description: |
  proxy for parallel provisioning on Proxmox VE
  pvegate stands in front of the Proxmox API. It gives every caller its own
  VMID and queues clones so that none fails on a storage lock.
depends: [passwd, init-system-helpers]
recommends: [ca-certificates]
umask: 0o022
contents:
  - {src: pvegate, dst: /usr/bin/pvegate}
  - {src: deploy/pvegate.service, dst: /usr/lib/systemd/system/pvegate.service}
  - {src: deploy/pvegate.socket, dst: /usr/lib/systemd/system/pvegate.socket}
  - {src: deploy/debian/listen.conf, dst: /usr/lib/systemd/system/pvegate.socket.d/00-listen.conf}
  - {src: deploy/debian/generator, dst: /usr/lib/systemd/system-generators/pvegate-socket}
  - {src: deploy/pvegate.yaml, dst: /usr/share/pvegate/pvegate.yaml}
  - {src: completions/pvegate.bash, dst: /usr/share/bash-completion/completions/pvegate}
  - {src: completions/pvegate.zsh, dst: /usr/share/zsh/vendor-completions/_pvegate}
  - {src: completions/pvegate.fish, dst: /usr/share/fish/vendor_completions.d/pvegate.fish}
  - {src: LICENSE, dst: /usr/share/doc/pvegate/copyright}
  - {src: docs, dst: /usr/share/doc/pvegate/docs, type: tree}
scripts:
  postinstall: deploy/debian/postinst
  preremove: deploy/debian/prerm
  postremove: deploy/debian/postrm
