# Each host is a VM to make, on the node that is named here.
web:
  hosts:
    web1: {node: pve1}
    web2: {node: pve2}
    web3: {node: pve3}
