package conformance

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pvegate/pvegate/internal/pve"
)

// promises are the cases in which pvegate is meant to do better than Proxmox alone.
func promises() []check {
	return []check{
		{name: "ten callers ask nextid", run: tenCallersAskNextID, direct: `\d distinct`, through: "10 distinct"},
		{name: "five callers look for a free ID, then clone", run: fiveCallersLookThenClone, direct: "1 of 5 made", through: "5 of 5 made"},
		{
			name: "ten clones at once, then ten destroys", run: tenClonesAndDestroys,
			direct: `\d+ made, \d+ lock timeouts, \d+ stray disks`, through: "10 made, 0 lock timeouts, 0 stray disks",
		},
		{
			name: "a write and a start, not waiting for the clone", run: writeAndStartDuringAClone,
			direct: "write (lost|kept), (running|stopped)", through: "write kept, running",
		},
		{name: "a destroy, not waiting for the stop", run: destroyDuringAStop, direct: "destroyed|refused as running", through: "destroyed"},
		{name: "looking for an ID after a destroy", run: lookAfterADestroy, direct: "the same ID", through: "another ID"},
		{
			name: "a clone to another node", run: cloneToAnotherNode, needsOtherNode: true,
			direct: "on that node|refused for local storage", through: "on that node",
		},
	}
}

// atOnce runs n callers, each with its own connections, and returns their results in order.
func atOnce[T any](c client, n int, call func(c client, i int) T) []T {
	results := make([]T, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { results[i] = call(c.apart(), i) })
	}
	wg.Wait()
	return results
}

func tenCallersAskNextID(c client) string {
	distinct := map[string]bool{}
	for _, reply := range atOnce(c, 10, func(c client, _ int) *pve.Reply { return c.get("cluster/nextid") }) {
		answer, err := pve.Decode[string](reply)
		if err != nil {
			return err.Error()
		}
		distinct[answer.Data] = true
	}
	return fmt.Sprint(len(distinct), " distinct")
}

// lookForID asks about each ID from the start of the range, and takes the number in
// the first answer, as bpg does. Proxmox's plain nextid would answer outside the range.
func (c client) lookForID() (int, error) {
	for id := c.ids.from; c.ids.has(id); id++ {
		reply := c.get(fmt.Sprint("cluster/nextid?vmid=", id))
		if reply.SaysTaken() {
			continue
		}
		answer, err := pve.Decode[string](reply)
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(answer.Data)
	}
	return 0, fmt.Errorf("no ID in %s is free", c.ids)
}

func fiveCallersLookThenClone(c client) string {
	const callers = 5
	var allHaveLooked sync.WaitGroup
	allHaveLooked.Add(callers)
	results := atOnce(c, callers, func(c client, _ int) string {
		id, err := c.lookForID()
		allHaveLooked.Done()
		allHaveLooked.Wait()
		if err != nil {
			return err.Error()
		}
		return c.result(c.clone(id, ""))
	})
	made := 0
	for _, result := range results {
		cause := causeOf(result)
		switch {
		case result == "OK":
			made++
		case !pve.IDInUse(cause) && pve.GuestTimeout(cause) == 0:
			return result
		}
	}
	return fmt.Sprintf("%d of %d made", made, callers)
}

func tenClonesAndDestroys(c client) string {
	var made []int
	timeouts := 0
	for i, result := range atOnce(c, 10, func(c client, i int) string { return c.result(c.clone(c.ids.from+i, "")) }) {
		switch {
		case result == "OK":
			made = append(made, c.ids.from+i)
		case pve.StorageTimeout(causeOf(result)) != "":
			timeouts++
		default:
			return "clone " + result
		}
	}
	// A destroy that times out on the lock still succeeds, and leaves its disk behind.
	results := atOnce(c, len(made), func(c client, i int) string { return c.result(c.destroy(made[i])) })
	if i := slices.IndexFunc(results, func(result string) bool { return result != "OK" }); i >= 0 {
		return "destroy " + results[i]
	}
	strays, err := c.strayVolumes()
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d made, %d lock timeouts, %d stray disks", len(made), timeouts, len(strays))
}

func writeAndStartDuringAClone(c client) string {
	id := c.ids.from
	clone := c.clone(id, "")
	write := c.do(http.MethodPut, c.vm(id)+"/config", "description=early")
	start := c.power(id, "start")
	if result := c.result(clone); result != "OK" {
		return "clone " + result
	}
	for _, result := range []string{c.result(write), c.result(start)} {
		cause := causeOf(result)
		if result != "OK" && pve.LockWord(cause) == "" && pve.GuestTimeout(cause) == 0 && !pve.SaysMissing(cause) {
			return result
		}
	}
	config, err := read[pve.Params](c, c.vm(id)+"/config")
	if err != nil {
		return err.Error()
	}
	status, err := read[pve.Params](c, c.vm(id)+"/status/current")
	if err != nil {
		return err.Error()
	}
	if strings.TrimSpace(config["description"]) != "early" {
		return "write lost, " + status["status"]
	}
	return "write kept, " + status["status"]
}

// destroyDuringAStop is how capmox deletes a machine.
func destroyDuringAStop(c client) string {
	id := c.ids.from
	if result := c.runningVM(id); result != "OK" {
		return result
	}
	stop, destroy := c.power(id, "stop"), c.destroy(id)
	if result := c.result(stop); result != "OK" {
		return "stop " + result
	}
	if pve.WrongPowerState(destroy.Reason) {
		return "refused as running"
	}
	if result := c.result(destroy); result != "OK" {
		return result
	}
	if config := c.get(c.vm(id) + "/config"); !pve.IsMissing(config) {
		return "a read of the VM gives " + config.Error()
	}
	return "destroyed"
}

func lookAfterADestroy(c client) string {
	id := c.ids.from
	if result := c.result(c.clone(id, "")); result != "OK" {
		return "clone " + result
	}
	if result := c.result(c.destroy(id)); result != "OK" {
		return "destroy " + result
	}
	switch next, err := c.lookForID(); {
	case err != nil:
		return err.Error()
	case next == id:
		return "the same ID"
	}
	return "another ID"
}

func cloneToAnotherNode(c client) string {
	id := c.ids.from
	reply := c.clone(id, "&target="+c.otherNode)
	if strings.Contains(reply.Reason, "VM uses local storage") {
		return "refused for local storage"
	}
	if result := c.result(reply); result != "OK" {
		return result
	}
	if config, err := read[pve.Params](c, vmOn(c.otherNode, id)+"/config"); config["name"] != guestName || config["lock"] != "" {
		return fmt.Sprintf("its config there is %v, %v", config, err)
	}
	return "on that node"
}
