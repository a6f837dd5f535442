# pvegate's settings. `pvegate serve --help` lists them all.
# After a change: systemctl reload pvegate

# Your Proxmox node, or a list of nodes of one cluster.
#upstream: https://pve1:8006

# How to verify it, unless a public authority signed its certificate: a copy of
# /etc/pve/pve-root-ca.pem, or the fingerprint that `pvenode cert info` prints.
#upstream-ca: pve-root-ca.pem
#upstream-fingerprint:

# Where clients connect. After a change, so that pvegate.socket follows it:
#   systemctl daemon-reload && systemctl stop pvegate && systemctl start pvegate
#listen: ":8006"

# More names by which clients reach this machine, for pvegate's certificate.
#tls-name: [pvegate.example.com]
