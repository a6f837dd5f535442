package dashboard_test

import (
	"testing"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestACloneToAnotherNodeShowsItsStepsAndItsUndo(t *testing.T) {
	onBothScreens(t, func(t *testing.T, s screen) {
		r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}})
		b, c := openAsAdmin(t, r, r.URL(0), s), r.Root(rig.Terraform)
		c.Run(c.Clone(500, "&name=stays"))
		c.Run(c.Clone(501, "&name=arrives&target=pve2"))
		migrate, undo := r.Sim.HoldTasks("qmigrate"), r.Sim.HoldTasks("qmdestroy")
		r.Sim.FailNextTask("qmigrate", "migration aborted")
		c.Data(c.Clone(502, "&name=fails&target=pve2"))
		b.awaitText(".lane .steps li.done", "clone on pve1")
		b.awaitText(".lane .steps li.current", "migrate to pve2 (now)")
		b.await(`!document.querySelector(".steps").innerText.includes("undo")`)
		b.look("board-steps")

		b.use(`.job[data-vmid="502"] .to-job`)
		b.awaitText(".detail .facts", "Node\npve2")
		migrate()
		b.awaitText(".detail .steps li.failed", "migrate to pve2")
		b.awaitText(".detail .steps li.current", "undo: destroy on pve1 (now)")
		undo()
		b.awaitText(".detail .job", "Failed and undone")

		b.use(`nav [data-tab="history"]`)
		b.awaitText(`.entries [data-vmid="502"] .steps li.done`, "undo: destroy on pve1")
		b.awaitCount(`.entries [data-vmid="501"] .steps li.done`, 2)
		b.awaitText(`.entries [data-vmid="500"]`, "Done")
		b.awaitCount(`.entries [data-vmid="500"] .steps`, 0)
		b.look("history-steps")
	})
}
