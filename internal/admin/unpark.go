package admin

import (
	"net/http"
	"slices"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
)

func (a *API) unpark(c call) (status.Message, error) {
	return a.change(c, func(tx *core.Tx) (string, error) {
		j := findJob(tx.View, c.PathValue("job"))
		if j == nil {
			return "", errNoJob
		}
		if err := c.permit(j.Asked.Caller, errNoJob); err != nil {
			return "", err
		}
		if !tx.Unpark(j.ID, c.viewer.Name+" said so") {
			return "", refuse(http.StatusConflict, "job %s is not parked", j.ID)
		}
		return "Job " + j.ID + " may now start.", nil
	})
}

func (a *API) unparkAll(c call) (status.Message, error) {
	return a.change(c, func(tx *core.Tx) (string, error) {
		n := 0
		for _, j := range slices.Collect(tx.Jobs()) {
			if c.viewer.Changes(j.Asked.Caller) && tx.Unpark(j.ID, c.viewer.Name+" said so") {
				n++
			}
		}
		if n == 0 {
			return "No job is parked.", nil
		}
		return status.Plural(n, "job") + " may now start.", nil
	})
}
