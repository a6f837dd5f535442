package pvesim

func addNetworkRoutes(t *router) {
	allocate := func(r *request) error { return r.require("/sdn", "SDN.Allocate") }
	t.add(RouteReloadNetwork, asRoot, needs("/nodes/", "node", "Sys.Modify"), "regenerate-frr:bool", reloadNetwork)
	t.add(RouteLockSDN, inDaemon, allocate, "allow-pending:bool", takeSDNLock)
	t.add("DELETE /cluster/sdn/lock", inDaemon, allocate, "lock-token force:bool", releaseSDNLock)
}

// reloadNetwork takes no lock, so nothing in Proxmox's API keeps two reloads on a node apart.
func reloadNetwork(r *request) (any, error) {
	return r.fork("srvreload", "networking", 0, func(p *proc) error {
		if err := p.injectedFailure(); err != nil {
			return err
		}
		p.stats.OverlappingReloads += flag(p.host.reloads > 0)
		p.host.reloads++
		defer func() { p.host.reloads-- }()
		return p.mainStep(p.timings.Load().Reload)
	})
}

// withSDNToken runs fn if nobody has the SDN lock, or the caller has its token. Proxmox's
// message has no final newline, so Perl adds the place to it.
func (r *request) withSDNToken(fn func()) error {
	return r.lockCluster(sdnLock, func() error {
		if r.sdnToken != "" && r.sdnToken != r.Params["lock-token"] {
			return die("invalid lock token provided! at /usr/share/perl5/PVE/Network/SDN.pm line 291.")
		}
		fn()
		return nil
	})
}

// takeSDNLock refuses at once if the lock is taken. The lock never expires.
func takeSDNLock(r *request) (any, error) {
	token := newUUID()
	if err := r.withSDNToken(func() { r.sdnToken = token }); err != nil {
		return nil, failedTo("could not acquire lock for SDN config", err)
	}
	return token, nil
}

func releaseSDNLock(r *request) (any, error) {
	if r.on("force") {
		r.sdnToken = ""
		return nil, nil
	}
	return nil, failedTo("could not release lock", r.withSDNToken(func() { r.sdnToken = "" }))
}

// SDNLock returns the token of the SDN lock, or nothing if the lock is free.
func (s *Sim) SDNLock() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sdnToken
}
