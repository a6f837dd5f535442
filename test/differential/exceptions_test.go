package differential

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// This file has every way in which a run through pvegate may differ from its calls run in turn.

// any reports whether something is true of another call in the same round, about the same guest or file.
func (tr *trial) any(c *call, is func(other *call) bool) bool {
	return slices.ContainsFunc(tr.gated.calls, func(other *call) bool {
		return other != c && other.round == c.round && slices.ContainsFunc(c.subjects(), other.isAbout) && is(other)
	})
}

// keptOldDisks is how a migration ends that has moved its guest, and could not free what it left.
const keptOldDisks = "migration problems"

func (tr *trial) tookEffect(c *call) bool {
	movedAnyway := c.isMigration() && len(c.writes) > 0 && c.writes[len(c.writes)-1].Error == keptOldDisks
	return c.err == nil || c.successes() > 0 || movedAnyway || tr.calledOff(c) || c.isDestroy() && tr.any(c, tr.calledOff)
}

// calledOff reports whether a call was dropped because its guest's destroy came before the guest was made.
// Both then count as having run, so the destroy must be one that Proxmox would have accepted.
func (tr *trial) calledOff(c *call) bool {
	unmade := func(m *call) bool { return m.makesGuestOf(c.step) && m.line <= c.line && m.failed() }
	return c.failed() && (unmade(c) || tr.any(c, unmade)) && tr.any(c, func(d *call) bool {
		return d.line > c.line && d.isDestroy() && d.guest() == c.guest() && d.successes() == 0 && (d.err == nil || d.abandoned && c.says("destroy"))
	})
}

// maySucceed has the cases in which a call rightly succeeds, though in its turn it would fail.
func (tr *trial) maySucceed(c *call, inTurn map[*call]error) bool {
	// Proxmox takes the start of a VM that runs for a resume, if the VM is being backed up.
	resumed := c.isStart() && c.found.Running && c.found.Config["lock"] == "backup" && len(c.writes) == 1
	return resumed || tr.startedInTime(c) || tr.passed(c) || tr.joined(c) || tr.any(c, func(other *call) bool {
		// Nobody can know that a queued guest will not come to be, so until then it may be read or called off.
		// And it does come to be if its clone passes the call that would have spoilt it.
		doomed := other.line < c.line && other.makesGuestOf(c.step) && (inTurn[other] != nil || !tr.tookEffect(other))
		// A slot that is filled between a client's read and its write looks like one that it means to overwrite, directly too.
		raced := c.verb == "ATTACH" && other.verb == "ATTACH" && other.successes() > 0 && other.over().After(c.sentAt) && other.over().Before(c.arrivedAt)
		// A container's stop has its effect, though nothing runs, if it calls off a queued start.
		keptStopped := c.isStop() && other.line < c.line && (other.says("lxc-stop") || other.isStart() && other.says("CT is locked"))
		// A stop passes a shutdown, and a read a migration, that HA has yet to carry out, though Proxmox's task for it has ended.
		// And HA takes the start of a container that runs, if that is on its way to another node.
		passedHA := c.underHA && other.line < c.line && (c.isStop() && c.found.Running && strings.Contains(other.target, "/status/") ||
			(c.isRead() || c.isStart()) && c.found.Node == c.node() && other.isMigration())
		return doomed && (len(c.writes) == 0 || other.successes() > 0 && tr.passed(other)) || raced || keptStopped || passedHA || other.bringsFile() && passedHarmlessly(other, c)
	})
}

// startedInTime reports whether a start went before the queued deletion of an ISO. pvegate keeps the two in order only if it
// can read on arrival that the ISO is in the guest's drive. Nothing is lost, and directly too the deletion is a task that may come second.
func (tr *trial) startedInTime(c *call) bool {
	return c.isStart() && c.successes() > 0 && slices.ContainsFunc(tr.gated.calls, func(d *call) bool {
		iso := isoName.FindString(d.target)
		inDrive := iso != "" && slices.ContainsFunc(tr.gated.state[c.guest()], func(line string) bool { return strings.Contains(line, iso) })
		return d.line < c.line && d.verb == "DELETE" && inDrive && d.successes() > 0 && d.over().After(c.began())
	})
}

// passed reports whether a call was over before an earlier one was. It then met another state than it would in its turn.
func (tr *trial) passed(c *call) bool {
	over := c.answeredAt
	if len(c.writes) > 0 {
		over = c.over()
	} else if !c.isRead() {
		return false
	}
	return tr.any(c, func(other *call) bool {
		return other.line < c.line && slices.ContainsFunc(other.writes, func(w pvesim.Write) bool { return w.Ended.After(over) })
	})
}

// joined reports whether a call repeats its caller's earlier one, and was given the outcome of that.
func (tr *trial) joined(c *call) bool {
	return len(c.writes) == 0 && tr.any(c, func(other *call) bool {
		return other.line < c.line && other.request() == c.request()
	})
}

// mayFail has the exceptions to the promise that pvegate is never worse than no proxy.
func (tr *trial) mayFail(c *call) bool {
	overtaken := (c.says("stop") || c.says("interrupt") || c.underHA && c.isStop() && c.says("not running")) && tr.any(c, func(stop *call) bool {
		return stop.line > c.line && stop.isStop() && len(stop.writes) > 0 && (stop.underHA || stop.writes[0].Node == cmp.Or(stop.found.Node, "pve1"))
	})
	// A destroy may be meant for the ID's last guest, and so may a read by a client that adopts what it
	// finds. A firewall file that has no guest would fall to the ID's next.
	mistaken := c.isDestroy() || (c.isRead() || c.verb == "ATTACH") && programs[tr.script.programOf(c.who)].adopts
	harmsAnother := tr.any(c, func(m *call) bool {
		return m.line < c.line && m.makesGuestOf(c.step) && mistaken && m.who != c.who
	})
	neverMade := strings.Contains(c.target, "/firewall/") && slices.ContainsFunc(tr.gated.calls, func(m *call) bool {
		// A client that adopts is kept from an ID that it failed to make in later rounds too.
		inForce := m.round == c.round || m.who == c.who && programs[tr.script.programOf(c.who)].adopts
		return m.line < c.line && m.makesGuestOf(c.step) && m.successes() == 0 && inForce
	})
	// Such a client would take the guest that has that ID for its own, and stop or destroy it.
	asked := slices.DeleteFunc(slices.Clone(tr.gated.calls), func(m *call) bool { return m.line > c.line || m.who != c.who || !m.makesGuestOf(c.step) })
	notItsOwn := programs[tr.script.programOf(c.who)].adopts && c.says("went to another request") && len(asked) > 0 && asked[len(asked)-1].successes() == 0
	// A read does not wait, and finds no guest on a node to which it is still to migrate.
	tooEarly := (c.isRead() || c.verb == "ATTACH") && len(c.writes) == 0 && c.says("does not exist") && c.found.Node != c.node() &&
		tr.any(c, func(m *call) bool { return m.line < c.line && m.isMigration() && m.param("target") == c.node() })
	// Nor does it find one whose clone has not even been answered.
	tooEarly = tooEarly || (c.isRead() || c.verb == "ATTACH") && len(c.writes) == 0 && c.says("does not exist") &&
		tr.any(c, func(m *call) bool {
			return m.line < c.line && m.who != c.who && m.makesGuestOf(c.step) && m.answeredAt.After(c.sentAt)
		})
	// An ID is still another's while the destroy of its guest is unfinished, and so may yet fail. Directly, that is a race.
	stillAnothers := c.says("a guest has this ID") && tr.any(c, func(d *call) bool {
		return d.line < c.line && d.isDestroy() && d.guest() == c.makes() && d.who != c.who && (len(d.writes) == 0 || d.over().After(c.sentAt))
	})
	// Directly, a lock lets through the start of a guest that runs, and the stop of one that does not.
	// Here an earlier call has gone otherwise, and the guest is in another state.
	toldOfALock := (c.isStart() || c.isStop()) && c.says("is locked") && c.found.Running != tr.directly(c).found.Running
	// A queued clone does not follow its source, which stays behind if its migration is dropped.
	sourceStayed := c.isClone() && c.says("unable to find configuration file") &&
		tr.any(c, func(m *call) bool {
			return m.line < c.line && m.isMigration() && m.guest() == c.inPath() && !tr.tookEffect(m)
		})
	// A destroy is for the guest that its caller's queued job was to make, and so spares the one that is still there.
	spared := c.isDestroy() && c.says("never created") &&
		tr.any(c, func(m *call) bool { return m.line < c.line && m.makesGuestOf(c.step) && m.says("already exists") })
	return sourceStayed || spared || overtaken || harmsAnother || neverMade || notItsOwn || tooEarly || stillAnothers || toldOfALock || tr.calledOff(c)
}

// directly returns how the same call went without pvegate.
func (tr *trial) directly(c *call) *call { return tr.direct.calls[slices.Index(tr.gated.calls, c)] }

var changesDisks = regexp.MustCompile(`ATTACH|/move_|/rollback|/config \S*(scsi|mp|cdrom)`)

// mayStay reports whether a clone may fail to reach its node, as it does directly. pvegate chooses its way
// on arrival, and cannot if an earlier call has yet to make its source, to move it or to change its disks. And a person
// is told at once that the source is locked.
func (tr *trial) mayStay(c *call) bool {
	return tr.script.programOf(c.who) == "web-ui" && c.says("is locked") || tr.any(c, func(other *call) bool {
		return other.line < c.line && other.guest() == c.inPath() && (other.makes() != "" || other.isMigration() || changesDisks.MatchString(other.String()))
	})
}

// endedAsDirectly reports whether the same calls on a guest or file succeeded directly, and left it the same. Proxmox
// does not keep all calls in order, and pvegate may be as bad: a firewall write is lost to a destroy that is under way.
func (tr *trial) endedAsDirectly(subject string) bool {
	for i, c := range tr.gated.calls {
		if c.isAbout(subject) && !c.isRead() && tr.tookEffect(c) != (tr.direct.calls[i].successes() > 0) {
			return false
		}
	}
	return slices.Equal(tr.gated.state[subject], tr.direct.state[subject])
}

// passedHarmlessly reports whether a later call went first, in one of the two ways that do the earlier no harm and yet
// show in the end. A snapshot or clone lacks another caller's queued change, and an ISO is there in time for a queued drive.
func passedHarmlessly(later, earlier *call) bool {
	if later.line < earlier.line || later.successes() == 0 || earlier.successes() == 0 || later.began().After(earlier.began()) {
		return false
	}
	return later.copies() && later.who != earlier.who && later.inPath() == earlier.guest() ||
		later.bringsFile() && earlier.param("cdrom") != "" && slices.ContainsFunc(later.subjects(), earlier.isAbout)
}

// endedAsItRan reports whether there was a harmless pass on a guest or file, and it is as the calls leave it in the order in which they ran.
func (tr *trial) endedAsItRan(t *testing.T, subject string) bool {
	ran := slices.DeleteFunc(slices.Clone(tr.gated.calls), func(c *call) bool { return c.successes() == 0 })
	lineage := []string{subject} // A clone inherits what was done to its source, and to that one's source.
	for _, m := range slices.Backward(ran) {
		if m.isClone() && slices.Contains(lineage, m.makes()) {
			lineage = append(lineage, m.inPath())
		}
	}
	wasPassed := func(c *call) bool {
		return c.isAbout(subject) && tr.startedInTime(c) || tr.any(c, func(later *call) bool {
			return passedHarmlessly(later, c) && (slices.ContainsFunc(lineage, c.isAbout) || later.isAbout(subject))
		})
	}
	if !slices.ContainsFunc(ran, wasPassed) {
		return false
	}
	slices.SortFunc(ran, func(a, b *call) int { return a.began().Compare(b.began()) })
	model := direct(t, tr.script)
	model.inTurn(ran)
	return slices.Equal(state(model.sim)[subject], tr.gated.state[subject])
}

// keptAVolume reports whether a guest's task gave up freeing a volume, and succeeded all the same. pvegate cannot
// foresee that if the storage's lock is held from outside the API, or if the task is a move, which frees only at its end.
func (tr *trial) keptAVolume(guest string) bool {
	heldOutside := slices.ContainsFunc(tr.script, func(s step) bool { return s.verb == "hold" && s.target == "storage" })
	return slices.ContainsFunc(tr.gated.tasks, func(task pvesim.Task) bool {
		succeeded := task.ExitStatus == "OK" || task.ExitStatus == keptOldDisks || strings.HasPrefix(task.ExitStatus, "WARNINGS")
		gaveUp := succeeded && strings.Contains(strings.Join(task.Log, "\n"), "timeout")
		return gaveUp && fmt.Sprint(task.VMID) == guest && (heldOutside || strings.Contains(task.Type, "move"))
	})
}

// uploadsRaced reports whether one upload of a file was sent while another was still unanswered, and the file is
// there. Either may then land last, directly too. The simulator only hides that, as its uploads take no time.
func (tr *trial) uploadsRaced(file string) bool {
	uploads := func(c *call) bool { return c.bringsFile() && c.isAbout(file) && c.successes() > 0 }
	return len(tr.gated.state[file]) > 0 && slices.ContainsFunc(tr.gated.calls, func(first *call) bool {
		return uploads(first) && tr.any(first, func(second *call) bool {
			return uploads(second) && second.line > first.line && second.sentAt.Before(first.began())
		})
	})
}
