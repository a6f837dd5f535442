# GoReleaser makes the archives, the Debian packages, the checksums and the GitHub release.
# Run it through deploy/release, which sets VERSION and TARGETS, and first fills dist/work.
version: 2
project_name: pvegate
dist: dist/work/goreleaser

snapshot:
  version_template: "{{ .Env.VERSION }}"

# There is one build for each target, because GoReleaser can skip only whole builds.
builds:
  - &build
    id: linux_amd64
    targets: [linux_amd64]
    skip: '{{ not (contains .Env.TARGETS "linux/amd64") }}'
    main: ./cmd/pvegate
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/pvegate/pvegate/internal/version.stamped=v{{ .Env.VERSION }}"]
    # In GoReleaser 2.11, neither mod_timestamp nor builds_info changed the program's time in the archive.
    hooks: {post: ["touch -d @{{ .CommitTimestamp }} {{ .Path }}"]}
  - {<<: *build, id: linux_arm64, targets: [linux_arm64], skip: '{{ not (contains .Env.TARGETS "linux/arm64") }}'}
  - {<<: *build, id: darwin_amd64, targets: [darwin_amd64], skip: '{{ not (contains .Env.TARGETS "darwin/amd64") }}'}
  - {<<: *build, id: darwin_arm64, targets: [darwin_arm64], skip: '{{ not (contains .Env.TARGETS "darwin/arm64") }}'}

archives:
  - name_template: pvegate_{{ .Version }}_{{ .Os }}_{{ .Arch }}
    wrap_in_directory: true
    # With the commit's time on every file, one commit always gives the same bytes.
    builds_info: &info {owner: root, group: root, mtime: "{{ .CommitDate }}"}
    files:
      - {src: "dist/work/files/**/*", dst: ., info: *info}

nfpms:
  - formats: [deb]
    file_name_template: pvegate_{{ .Version }}_{{ .Arch }}
    section: admin
    priority: optional
    maintainer: pvegate maintainers
    license: Apache-2.0
    description: |
      proxy for parallel provisioning on Proxmox VE
      pvegate stands in front of the Proxmox API. It gives every caller its own
      VMID and queues clones so that none fails on a storage lock.
    dependencies: [passwd, init-system-helpers]
    recommends: [ca-certificates]
    umask: 0o022
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: deploy/pvegate.service, dst: /usr/lib/systemd/system/pvegate.service}
      - {src: deploy/pvegate@.service, dst: /usr/lib/systemd/system/pvegate@.service}
      - {src: deploy/pvegate.socket, dst: /usr/lib/systemd/system/pvegate.socket}
      - {src: deploy/debian/listen.conf, dst: /usr/lib/systemd/system/pvegate.socket.d/00-listen.conf}
      - {src: deploy/debian/generator, dst: /usr/lib/systemd/system-generators/pvegate-socket}
      - {src: deploy/pvegate.yaml, dst: /usr/share/pvegate/pvegate.yaml}
      - {src: dist/work/files/completions/pvegate.bash, dst: /usr/share/bash-completion/completions/pvegate}
      - {src: dist/work/files/completions/pvegate.zsh, dst: /usr/share/zsh/vendor-completions/_pvegate}
      - {src: dist/work/files/completions/pvegate.fish, dst: /usr/share/fish/vendor_completions.d/pvegate.fish}
      - {src: LICENSE, dst: /usr/share/doc/pvegate/copyright}
      - {src: dist/work/files/docs, dst: /usr/share/doc/pvegate/docs, type: tree}
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm
      postremove: deploy/debian/postrm

checksum:
  name_template: SHA256SUMS
  extra_files: &extras
    - glob: dist/work/extras/*

release:
  prerelease: auto
  extra_files: *extras
  header: Read CHANGELOG.md at this tag before you upgrade.

changelog:
  disable: true
