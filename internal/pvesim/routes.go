package pvesim

// The routes that tests most often count or disturb. Any other is written the same way.
const (
	RouteNextID     = "GET /cluster/nextid"
	RouteResources  = "GET /cluster/resources"
	RouteClone      = "POST /nodes/{node}/qemu/{vmid}/clone"
	RouteCreate     = "POST /nodes/{node}/qemu"
	RouteMigrate    = "POST /nodes/{node}/qemu/{vmid}/migrate"
	RouteMoveDisk   = "POST /nodes/{node}/qemu/{vmid}/move_disk"
	RouteDestroy    = "DELETE /nodes/{node}/qemu/{vmid}"
	RouteConfig     = "GET /nodes/{node}/qemu/{vmid}/config"
	RoutePutConfig  = "PUT /nodes/{node}/qemu/{vmid}/config"
	RouteTaskStatus = "GET /nodes/{node}/tasks/{upid}/status"
	RouteTaskLog    = "GET /nodes/{node}/tasks/{upid}/log"
	RouteTaskList   = "GET /nodes/{node}/tasks"
	RouteContent    = "GET /nodes/{node}/storage/{storage}/content"

	RouteReloadNetwork = "PUT /nodes/{node}/network"
	RouteLockSDN       = "POST /cluster/sdn/lock"
)

func onGuest(anyOf ...string) func(*request) error { return needs("/vms/", "vmid", anyOf...) }

func onStorage(anyOf ...string) func(*request) error { return needs("/storage/", "storage", anyOf...) }

func addRoutes(t *router) {
	addClusterRoutes(t)
	addHARoutes(t)
	addBulkRoutes(t)
	addNetworkRoutes(t)
	addPoolRoutes(t)
	addStorageRoutes(t)
	addGuestRoutes(t, qemu)
	addGuestRoutes(t, lxc)
	addSnapshotRoutes(t, qemu)
	addSnapshotRoutes(t, lxc)
	addFirewallRoutes(t, qemu)
	addFirewallRoutes(t, lxc)
	addVMRoutes(t)
	addAgentRoutes(t)
	addContainerRoutes(t)
	addConsoleRoutes(t, "/nodes/{node}", needs("/nodes/", "node", "Sys.Console"))
}

func addClusterRoutes(t *router) {
	t.add("GET /version", inProxy, nil, "", readVersion)
	t.add("GET /access/ticket", inProxy, nil, "", func(*request) (any, error) { return nil, nil })
	t.add("POST /access/ticket", inDaemon, nil, "username! password! realm otp path privs new-format:bool tfa-challenge", login)
	t.add("GET /access/permissions", inProxy, nil, "path userid", listPermissions)
	t.add("GET /access/acl", inProxy, nil, "", listACL)
	t.add("PUT /access/acl", inDaemon, mayChangeACL, "path! roles! users groups tokens propagate:bool delete:bool", updateACL)
	t.add("GET /access/users", inProxy, nil, "enabled:bool full:bool", listUsers)
	t.add("GET /access/domains", inProxy, nil, "", func(*request) (any, error) {
		return []object{{"realm": "pam", "type": "pam"}, {"realm": "pve", "type": "pve"}}, nil
	})

	t.add(RouteNextID, inProxy, nil, "vmid:vmid", nextID)
	t.add(RouteResources, inProxy, nil, "type:vm|storage|node|sdn", listResources)
	t.add("GET /cluster/options", inProxy, nil, "", readOptions)
	t.add("PUT /cluster/options", inDaemon, needsGlobally("Sys.Modify"), "next-id delete", writeOptions)
	t.add("GET /cluster/status", inDaemon, needsGlobally("Sys.Audit"), "", clusterStatus)
	t.add("GET /cluster/tasks", inProxy, nil, "", clusterTasks)
	t.add("POST /cluster/replication", inDaemon, nil, "id! type! target! source schedule rate:number comment disable:bool", createReplication)

	t.add("GET /nodes", inProxy, nil, "", listNodes)
	t.add("GET /nodes/{node}/version", onNode, nil, "", readVersion)
	t.add("GET /nodes/{node}/status", onNode, needs("/nodes/", "node", "Sys.Audit"), "", nodeStatus)
	t.add("POST /nodes/{node}/vzdump", asRoot, nil, "vmid all:bool storage mode compress fleecing remove:bool notes-template", backUp)
	t.add(RouteTaskList, onNode, nil, "start:int limit:int userfilter typefilter vmid:vmid errors:bool "+
		"source:archive|active|all since:int until:int statusfilter", listTasks)
	t.add(RouteTaskStatus, asRoot, nil, "", taskStatus)
	t.add(RouteTaskLog, asRoot, nil, "start:int limit:int download:bool", taskLog)
	t.add("DELETE /nodes/{node}/tasks/{upid}", asRoot, nil, "", stopTask)
}

func addPoolRoutes(t *router) {
	const change = "comment vms storage delete:bool allow-move:bool"
	allocate := needs("/pool/", "poolid", "Pool.Allocate")
	t.add("GET /pools", inProxy, nil, "poolid type", listPools)
	t.add("POST /pools", inDaemon, allocate, "poolid! comment", withUserConfig("create pool failed", createPool))
	t.add("PUT /pools", inDaemon, allocate, "poolid! "+change, withUserConfig("update pools failed", updatePool))
	t.add("DELETE /pools", inDaemon, allocate, "poolid!", withUserConfig("delete pool failed", deletePool))
	t.add("GET /pools/{poolid}", inProxy, needs("/pool/", "poolid", "Pool.Audit"), "type", readPool)
	t.add("PUT /pools/{poolid}", inDaemon, allocate, change, withUserConfig("update pools failed", updatePool))
	t.add("DELETE /pools/{poolid}", inDaemon, allocate, "", withUserConfig("delete pool failed", deletePool))
}

func addConsoleRoutes(t *router, at string, allow func(*request) error) {
	t.add("POST "+at+"/termproxy", inDaemon, allow, "serial cmd cmd-opts", openConsole)
	t.add("GET "+at+"/vncwebsocket", inProxy, allow, "vncticket! port:int!", consoleSocket)
}

func addStorageRoutes(t *router) {
	const at = " /nodes/{node}/storage/{storage}"
	sees := onStorage("Datastore.Audit", "Datastore.AllocateSpace")
	t.add("GET /storage", inProxy, nil, "type", listStorageConfig)
	t.add("GET /storage/{storage}", inProxy, onStorage("Datastore.Allocate"), "", readStorageConfig)
	t.add("GET /nodes/{node}/storage", asRoot, nil, "storage content enabled:bool target format:bool", listNodeStorage)
	t.add("GET"+at+"/status", asRoot, sees, "", storageStatus)
	t.add(RouteContent, asRoot, sees, "content vmid:vmid", onStore(listContent))
	t.add("POST"+at+"/content", asRoot, onStorage("Datastore.AllocateSpace"), "filename! vmid:vmid! size! format", onStore(allocateContent))
	t.add("GET"+at+"/content/{volume}", asRoot, nil, "", onStore(readContent))
	t.add("DELETE"+at+"/content/{volume}", asRoot, nil, "delay:int", onStore(deleteContent))
	t.add("POST"+at+"/upload", inDaemon, onStorage("Datastore.AllocateTemplate"),
		"content:iso|vztmpl|import! filename! checksum checksum-algorithm", finishUpload)
	t.add("POST"+at+"/download-url", asRoot, mayDownload,
		"url! content:iso|vztmpl|import! filename! checksum checksum-algorithm compression verify-certificates:bool", onStore(downloadURL))
	t.add("GET"+at+"/file-restore/download", asRoot, nil, "volume! filepath! tar:bool", onStore(download))
}

var mayConfigure = onGuest("VM.Config.Disk", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Memory",
	"VM.Config.Network", "VM.Config.HWType", "VM.Config.Options", "VM.Config.Cloudinit")

func addGuestRoutes(t *router, k *kind) {
	at := " /nodes/{node}/" + k.name + "/{vmid}"
	audit := onGuest("VM.Audit")
	t.add("GET /nodes/{node}/"+k.name, asRoot, nil, "full:bool", k.list)
	t.add("GET"+at+"/config", onNode, audit, "current:bool snapshot", k.readConfig)
	t.add("GET"+at+"/pending", onNode, audit, "", k.readPending)
	t.add("GET"+at+"/status/current", asRoot, audit, "", k.currentStatus)
	t.add("PUT"+at+"/resize", asRoot, onGuest("VM.Config.Disk"), "disk! size! digest skiplock:bool", k.resize)
	t.add("POST"+at+"/vncproxy", inDaemon, onGuest("VM.Console"), "websocket:bool generate-password:bool width:int height:int", openConsole)
	addConsoleRoutes(t, at[1:], onGuest("VM.Console"))
	addPowerRoutes(t, k, "POST"+at+"/status/")
}

// addPowerRoutes gives each kind its own parameters: a container's stop has no timeout, for one.
func addPowerRoutes(t *router, k *kind, at string) {
	start, stop, shutdown, suspend := "debug:bool", "", "", ""
	if k == qemu {
		start, stop = "timeout:uint machine stateuri", "timeout:uint keepActive:bool migratedfrom"
		shutdown, suspend = "skiplock:bool keepActive:bool", "skiplock:bool todisk:bool statestorage"
	}
	power := onGuest("VM.PowerMgmt")
	t.add(at+"start", asRoot, power, "skiplock:bool "+start, withQuorum(k.start))
	t.add(at+"stop", asRoot, power, "skiplock:bool overrule-shutdown:bool "+stop, k.stop)
	t.add(at+"shutdown", asRoot, power, "timeout:uint forceStop:bool "+shutdown, k.shutdown)
	t.add(at+"reboot", asRoot, power, "timeout:uint", k.reboot)
	t.add(at+"suspend", asRoot, power, suspend, k.suspend)
}

func addSnapshotRoutes(t *router, k *kind) {
	all := " /nodes/{node}/" + k.name + "/{vmid}/snapshot"
	one, create := all+"/{snapname}", "snapname! description"
	if k == qemu {
		create += " vmstate:bool"
	}
	t.add("GET"+all, asRoot, onGuest("VM.Audit"), "", k.listSnapshots)
	t.add("POST"+all, asRoot, onGuest("VM.Snapshot"), create, k.createSnapshot)
	t.add("DELETE"+one, asRoot, onGuest("VM.Snapshot"), "force:bool", k.deleteSnapshot)
	t.add("GET"+one+"/config", onNode, onGuest("VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit"), "", k.readSnapshot)
	t.add("PUT"+one+"/config", asRoot, onGuest("VM.Snapshot"), "description", k.describeSnapshot)
	t.add("POST"+one+"/rollback", asRoot, onGuest("VM.Snapshot", "VM.Snapshot.Rollback"), "start:bool", k.rollback)
}

const (
	cloneParams   = "newid:vmid! description pool snapname storage full:bool target bwlimit:number "
	destroyParams = "purge:bool destroy-unreferenced-disks:bool "
	updateParams  = "delete revert digest "
	createParams  = "vmid:vmid! force:bool pool storage unique:bool bwlimit:number start:bool ha-managed:bool "
	moveParams    = "storage delete:bool digest bwlimit:number target-vmid:vmid target-digest "
)

func addVMRoutes(t *router) {
	const at = " /nodes/{node}/qemu/{vmid}"
	const update = qemuOptions + updateParams + "force:bool skiplock:bool "
	t.add(RouteClone, asRoot, mayClone, cloneParams+"name:dns format:raw|qcow2|vmdk", cloneVM)
	t.add(RouteDestroy, asRoot, onGuest("VM.Allocate"), destroyParams+"skiplock:bool", qemu.destroy)
	t.add(RoutePutConfig, asRoot, mayConfigure, update, qemu.putConfig)
	t.add("POST"+at+"/config", asRoot, mayConfigure, update+"background_delay:int import-working-storage", postConfig)
	t.add("PUT"+at+"/unlink", asRoot, onGuest("VM.Config.Disk"), "idlist! force:bool", qemu.putConfig)
	t.add("POST"+at+"/status/reset", asRoot, onGuest("VM.PowerMgmt"), "skiplock:bool", reset)
	t.add("POST"+at+"/status/resume", asRoot, onGuest("VM.PowerMgmt"), "skiplock:bool nocheck:bool", resumeVM)
	t.add("PUT"+at+"/cloudinit", asRoot, onGuest("VM.Config.Cloudinit"), "", regenerateCloudInit)
	t.add(RouteCreate, asRoot, nil, qemuOptions+createParams+"archive live-restore:bool import-working-storage", withQuorum(qemu.create))
	t.add("POST"+at+"/template", asRoot, onGuest("VM.Allocate"), "disk", templateVM)
	t.add("POST"+at+"/move_disk", asRoot, onGuest("VM.Config.Disk"), moveParams+"disk! target-disk format:raw|qcow2|vmdk", qemu.move)
	t.add("GET"+at+"/migrate", asRoot, onGuest("VM.Migrate"), "target", withQuorum(migrationPreconditions))
	t.add("POST"+at+"/migrate", asRoot, onGuest("VM.Migrate"), "target! online:bool force:bool with-local-disks:bool "+
		"targetstorage bwlimit:int migration_type migration_network with-conntrack-state:bool", qemu.migrate)
	t.add("POST"+at+"/remote_migrate", asRoot, onGuest("VM.Migrate"), remoteMigrateParams, withQuorum(qemu.remoteMigrate))
}

func addAgentRoutes(t *router) {
	const at = " /nodes/{node}/qemu/{vmid}/agent/"
	audit, unrestricted := onGuest("VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"), onGuest("VM.GuestAgent.Unrestricted")
	t.add("POST"+at+"ping", asRoot, audit, "", withAgent(agentPing))
	t.add("GET"+at+"get-osinfo", asRoot, audit, "", withAgent(agentOSInfo))
	t.add("GET"+at+"network-get-interfaces", asRoot, audit, "", withAgent(agentInterfaces))
	t.add("POST"+at+"exec", asRoot, unrestricted, "command:list! input-data", withAgent(agentExec))
	t.add("GET"+at+"exec-status", asRoot, unrestricted, "pid:int!", withAgent(agentExecStatus))
}

func addContainerRoutes(t *router) {
	const at = " /nodes/{node}/lxc/{vmid}"
	t.add("POST"+at+"/clone", asRoot, mayClone, cloneParams+"hostname:dns", cloneCT)
	t.add("DELETE"+at, asRoot, onGuest("VM.Allocate"), destroyParams+"force:bool", lxc.destroy)
	t.add("PUT"+at+"/config", asRoot, mayConfigure, lxcOptions+updateParams, lxc.putConfig)
	t.add("POST /nodes/{node}/lxc", asRoot, nil, lxcOptions+createParams+
		"ostemplate! password restore:bool ignore-unpack-errors:bool ssh-public-keys", withQuorum(lxc.create))
	t.add("POST"+at+"/template", asRoot, onGuest("VM.Allocate"), "", templateCT)
	t.add("POST"+at+"/status/resume", asRoot, onGuest("VM.PowerMgmt"), "", resumeCT)
	t.add("POST"+at+"/move_volume", asRoot, onGuest("VM.Config.Disk"), moveParams+"volume! target-volume", lxc.move)
	t.add("POST"+at+"/migrate", asRoot, onGuest("VM.Migrate"),
		"target! target-storage online:bool restart:bool timeout:int bwlimit:number", lxc.migrate)
	t.add("POST"+at+"/remote_migrate", asRoot, onGuest("VM.Migrate"), remoteMigrateParams+"restart:bool timeout:int", withQuorum(lxc.remoteMigrate))
}
