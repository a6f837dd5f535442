package core

func (v View) nodeDown(node string) bool { return v.state.down[node] }

func (v View) downNodes() []string {
	var nodes []string
	for node := range v.state.down {
		nodes = append(nodes, node)
	}
	return nodes
}

// Stranded returns, for each node that is down, one job that waits for it. That
// job's credential serves to find out when the node is back.
func (v View) Stranded() map[string]*Job {
	stranded := map[string]*Job{}
	for _, queue := range v.state.queues {
		if v.nodeDown(queue[0].Node) {
			stranded[queue[0].Node] = queue[0]
		}
	}
	return stranded
}

// NodeUp lets the jobs for a node start again.
func (tx *Tx) NodeUp(node string) { tx.remove(downKey(node)) }
