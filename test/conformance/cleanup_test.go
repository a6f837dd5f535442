package conformance

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/pvegate/pvegate/internal/pve"
)

// cleanUp waits for the tasks that passed a guard, and then removes the VMs and volumes that they made.
// It works on one at a time, because destroys that overlap can leave disks behind.
func (c client) cleanUp(passed passage) error {
	var errs []error
	for _, task := range passed.tasks {
		_, err := c.wait(task)
		errs = append(errs, err)
	}
	if len(passed.newIDs) == 0 {
		return errors.Join(errs...)
	}
	guests, err := c.guests()
	errs = append(errs, err)
	for id, g := range guests {
		if slices.Contains(passed.newIDs, id) {
			errs = append(errs, c.removeVM(g))
		}
	}
	strays, err := c.strayVolumes()
	errs = append(errs, err)
	for _, v := range strays {
		if slices.Contains(passed.newIDs, v.VMID) {
			errs = append(errs, c.removeVolume(v))
		}
	}
	return errors.Join(errs...)
}

func (c client) removeVM(g guest) error {
	path := vmOn(g.Node, g.VMID)
	status, err := read[pve.Params](c, path+"/status/current")
	if err != nil {
		return fmt.Errorf("guest %d is left: %w", g.VMID, err)
	}
	if status["name"] != guestName {
		return fmt.Errorf("guest %d is left, because it is named %q and so may be someone else's", g.VMID, status["name"])
	}
	if status["status"] == "running" {
		if result := c.result(c.do(http.MethodPost, path+"/status/stop", "")); result != "OK" {
			return fmt.Errorf("guest %d is left running: %s", g.VMID, result)
		}
	}
	if result := c.result(c.do(http.MethodDelete, path, "")); result != "OK" {
		return fmt.Errorf("guest %d is left: %s", g.VMID, result)
	}
	return nil
}

func (c client) removeVolume(v volume) error {
	path := fmt.Sprintf("nodes/%s/storage/%s/content/%s", v.node, v.storage, url.PathEscape(v.Volid))
	if result := c.result(c.do(http.MethodDelete, path, "")); result != "OK" {
		return fmt.Errorf("volume %s is left on %s: %s", v.Volid, v.node, result)
	}
	return nil
}
