package rules

import (
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// upload also serves a download from a URL. Each passes through, once the earlier jobs that upload,
// delete or copy the file of that name are done. Its task puts the file in place, and later calls on the file wait for that.
var upload = &kind{plan: planUpload, Kind: engine.Kind{
	Tasks: map[string]string{"file-upload": "imgcopy", "file-download": "download"},
}}

func planUpload(p *plan) {
	name := pve.StoredName(p.Params["filename"])
	p.Asked.Name, p.Asked.Touch = name, job.Touch{Changes: job.Content, Minds: job.Whole, Needs: job.Nothing}
	if p.Asked.Kind == "file-upload" { // A download may take minutes, and of two at once the second must not find the first one's file.
		p.Asked.Touch.Minds |= job.Content
	}
	p.lineUpFor(p.Item+":"+name, job.Exclusive)
	if len(p.Step.Locks) == 0 {
		p.passThrough()
	}
	if earlier := p.minding(job.Content); len(earlier) > 0 {
		p.need(grant{"/storage/" + p.Item, "Datastore.AllocateTemplate"})
		p.await(earlier, func(*job.Job) bool { return false })
	}
	if !p.decided {
		p.decide(p.Engine.PassAndTrack(p.Call, &p.Plan))
	}
}
