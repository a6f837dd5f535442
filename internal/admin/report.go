package admin

import (
	"net/http"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/store"
)

// report sums up the troubles of the calls that passed through while pvegate stood aside.
func (a *API) report(c call) (status.Report, error) {
	limit, err := c.limit()
	if err != nil {
		return status.Report{}, err
	}
	search := observe.Search{Limit: MaxPage, Within: func(j *job.Job) bool { return j.Asked.Watched }}
	if text := c.URL.Query().Get("since"); text != "" && search.Since.UnmarshalText([]byte(text)) != nil {
		return status.Report{}, refuse(http.StatusBadRequest, "since must be a time such as 2026-03-01T14:00:00Z")
	}
	var report status.Report
	search.Matches = func(j *job.Job) bool {
		report.Count(j)
		return j.End.Troubles&^job.LogUnread != 0
	}
	page := a.search(c, search)
	report.Complete = !page.Partial && page.Next.ID == ""
	return store.Read(a.Ledger, func(v core.View) status.Report {
		table := explain.WithLine(v)
		report.Now, report.Watching = v.Now, v.StandsAside()
		report.Troubles = status.TroublesOf(page.Jobs, limit, func(j *job.Job) status.Job { return c.entry(j, table) })
		return report
	}), nil
}
