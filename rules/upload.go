package rules

import (
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// upload also serves a download from a URL. Each passes through, once the earlier jobs that delete
// or copy the file of that name are done. Its task puts the file in place, and later calls on the file wait for that.
var upload = &kind{plan: planUpload, Kind: engine.Kind{
	Tasks: map[string]string{"file-upload": "imgcopy", "file-download": "download"},
}}

func planUpload(p *plan) {
	name := pve.StoredName(p.Params["filename"])
	p.Job.Name, p.Job.Touch = name, core.Touch{Changes: core.Content, Minds: core.Whole, Needs: core.Nothing}
	p.lineUpFor(p.Item+":"+name, core.Exclusive)
	if len(p.Job.Locks) == 0 {
		p.passThrough()
	}
	if earlier := p.minding(core.Content); len(earlier) > 0 {
		p.need(grant{"/storage/" + p.Item, "Datastore.AllocateTemplate"})
		p.await(earlier, func(*core.Job) bool { return false })
	}
	if !p.decided {
		p.decide(p.Engine.PassAndTrack(p.Call, &p.Plan))
	}
}
