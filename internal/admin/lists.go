package admin

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/pvegate/pvegate/internal/admin/status"
)

// page reads which part of a list is wanted, and brings the records up to date.
func (a *API) page(c call) (offset, limit int, err error) {
	if offset, err = strconv.Atoi(cmp.Or(c.URL.Query().Get("offset"), "0")); err != nil || offset < 0 {
		return 0, 0, refuse(http.StatusBadRequest, "offset must be a number from 0 up")
	}
	_ = a.Ledger.Fresh(c.Context()) // The last state known is still worth showing.
	limit, err = c.limit()
	return offset, limit, err
}

func (a *API) listJobs(c call) (status.JobPage, error) {
	offset, limit, err := a.page(c)
	if err != nil {
		return status.JobPage{}, err
	}
	return a.Jobs(c.viewer, c.URL.Query().Get("lane"), offset, limit), nil
}

func (a *API) listIDs(c call) (status.IDPage, error) {
	offset, limit, err := a.page(c)
	if err != nil {
		return status.IDPage{}, err
	}
	return a.IDs(c.viewer, offset, limit), nil
}
