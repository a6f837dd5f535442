"""Clone as Ansible does: proxmoxer with its default 5 s timeout, then poll the task."""

import functools
import sys
import time

import proxmoxer

host, port, user, token_name, token_value, ca_file = sys.argv[1:]
api = proxmoxer.ProxmoxAPI(host, port=int(port), user=user, token_name=token_name, token_value=token_value, verify_ssl=ca_file)
if proxmoxer.__version__.startswith("1."):
    # Version 1 applies its timeout to the login only. Later ones apply it to every call.
    session = api._store["session"]
    session.request = functools.partial(session.request, timeout=5)
node = api.nodes("pve1")
vmid = api.cluster.nextid.get()
upid = node.qemu(9000).clone.post(newid=vmid, name="from-proxmoxer", full=1)
while (status := node.tasks(upid).status.get())["status"] == "running":
    time.sleep(1)
print(status["exitstatus"])
