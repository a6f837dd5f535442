package pvesim

// The routes that tests most often count or disturb. Any other is written the same way.
const (
	RouteNextID     = "GET /cluster/nextid"
	RouteResources  = "GET /cluster/resources"
	RouteClone      = "POST /nodes/{node}/qemu/{vmid}/clone"
	RouteCreate     = "POST /nodes/{node}/qemu"
	RouteDestroy    = "DELETE /nodes/{node}/qemu/{vmid}"
	RouteConfig     = "GET /nodes/{node}/qemu/{vmid}/config"
	RoutePutConfig  = "PUT /nodes/{node}/qemu/{vmid}/config"
	RouteTaskStatus = "GET /nodes/{node}/tasks/{upid}/status"
	RouteTaskLog    = "GET /nodes/{node}/tasks/{upid}/log"
	RouteTaskList   = "GET /nodes/{node}/tasks"
)

func onGuest(anyOf ...string) func(*request) error { return needs("/vms/", "vmid", anyOf...) }

func onStorage(anyOf ...string) func(*request) error { return needs("/storage/", "storage", anyOf...) }

func addRoutes(t *router) {
	addClusterRoutes(t)
	addStorageRoutes(t)
	addGuestRoutes(t, qemu)
	addGuestRoutes(t, lxc)
	addVMRoutes(t)
	addContainerRoutes(t)
}

func addClusterRoutes(t *router) {
	t.add("GET /version", inProxy, nil, "", readVersion)
	t.add("GET /access/ticket", inProxy, nil, "", func(*request) (any, error) { return nil, nil })
	t.add("POST /access/ticket", inDaemon, nil, "username! password! realm otp path privs new-format:bool tfa-challenge", login)
	t.add("GET /access/permissions", inProxy, nil, "path userid", listPermissions)

	t.add(RouteNextID, inProxy, nil, "vmid:vmid", nextID)
	t.add(RouteResources, inProxy, nil, "type:vm|storage|node|sdn", listResources)
	t.add("GET /cluster/options", inProxy, nil, "", readOptions)
	t.add("PUT /cluster/options", inDaemon, needs("/", "", "Sys.Modify"), "next-id delete", writeOptions)
	t.add("GET /cluster/status", inDaemon, needs("/", "", "Sys.Audit"), "", clusterStatus)
	t.add("GET /cluster/tasks", inProxy, nil, "", clusterTasks)

	t.add("GET /nodes", inProxy, nil, "", listNodes)
	t.add("GET /nodes/{node}/version", onNode, nil, "", readVersion)
	t.add("GET /nodes/{node}/status", onNode, needs("/nodes/", "node", "Sys.Audit"), "", nodeStatus)
	t.add(RouteTaskList, onNode, nil, "start:int limit:int userfilter typefilter vmid:vmid errors:bool "+
		"source:archive|active|all since:int until:int statusfilter", listTasks)
	t.add(RouteTaskStatus, asRoot, nil, "", taskStatus)
	t.add(RouteTaskLog, asRoot, nil, "start:int limit:int download:bool", taskLog)
	t.add("DELETE /nodes/{node}/tasks/{upid}", asRoot, nil, "", stopTask)
}

func addStorageRoutes(t *router) {
	const at = " /nodes/{node}/storage/{storage}"
	sees := onStorage("Datastore.Audit", "Datastore.AllocateSpace")
	t.add("GET /storage", inProxy, nil, "type", listStorageConfig)
	t.add("GET /storage/{storage}", inProxy, onStorage("Datastore.Allocate"), "", readStorageConfig)
	t.add("GET /nodes/{node}/storage", asRoot, nil, "storage content enabled:bool target format:bool", listNodeStorage)
	t.add("GET"+at+"/status", asRoot, sees, "", onStore(storageStatus))
	t.add("GET"+at+"/content", asRoot, sees, "content vmid:vmid", onStore(listContent))
	t.add("POST"+at+"/content", asRoot, onStorage("Datastore.AllocateSpace"), "filename! vmid:vmid! size! format", onStore(allocateContent))
	t.add("GET"+at+"/content/{volume}", asRoot, nil, "", onStore(readContent))
	t.add("DELETE"+at+"/content/{volume}", asRoot, nil, "delay:int", onStore(deleteContent))
	t.add("POST"+at+"/upload", inDaemon, onStorage("Datastore.AllocateTemplate"),
		"content:iso|vztmpl|import! filename! checksum checksum-algorithm", finishUpload)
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
	for action, spec := range map[string]string{
		"start": "timeout:int machine debug:bool", "stop": "timeout:int keepActive:bool overrule-shutdown:bool",
		"shutdown": "timeout:int keepActive:bool forceStop:bool", "reboot": "timeout:int",
		"suspend": "todisk:bool statestorage", "resume": "nocheck:bool",
	} {
		t.add("POST"+at+"/status/"+action, asRoot, onGuest("VM.PowerMgmt"), "skiplock:bool "+spec, k.power(action))
	}
}

const (
	cloneParams   = "newid:vmid! description pool snapname storage full:bool target bwlimit:number "
	destroyParams = "purge:bool destroy-unreferenced-disks:bool "
	updateParams  = "delete revert digest "
)

func addVMRoutes(t *router) {
	const at = " /nodes/{node}/qemu/{vmid}"
	const update = qemuOptions + updateParams + "force:bool skiplock:bool "
	t.add(RouteClone, asRoot, mayClone, cloneParams+"name:dns format:raw|qcow2|vmdk", cloneVM)
	t.add(RouteDestroy, asRoot, onGuest("VM.Allocate"), destroyParams+"skiplock:bool", qemu.destroy)
	t.add(RoutePutConfig, asRoot, mayConfigure, update, qemu.putConfig)
	t.add("POST"+at+"/config", asRoot, mayConfigure, update+"background_delay:int import-working-storage", postConfig)
	t.add("PUT"+at+"/unlink", asRoot, onGuest("VM.Config.Disk"), "idlist! force:bool", qemu.putConfig)
	t.add("POST"+at+"/status/reset", asRoot, onGuest("VM.PowerMgmt"), "skiplock:bool", qemu.power("reset"))
}

func addContainerRoutes(t *router) {
	const at = " /nodes/{node}/lxc/{vmid}"
	t.add("POST"+at+"/clone", asRoot, mayClone, cloneParams+"hostname:dns", cloneCT)
	t.add("DELETE"+at, asRoot, onGuest("VM.Allocate"), destroyParams+"force:bool", lxc.destroy)
	t.add("PUT"+at+"/config", asRoot, mayConfigure, lxcOptions+updateParams, lxc.putConfig)
}
