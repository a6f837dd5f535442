package tasklog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// Each line of a migration's log begins with the time (AbstractMigrate.pm).
const logged = `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d `

var (
	foundLocal   = regexp.MustCompile(logged + `found (?:local|generated)(?:, replicated)? (?:disk|volume) '`)
	scanFailed   = regexp.MustCompile(logged + `ERROR: (?:Problem found while scanning volumes|can't migrate CT - check log)`)
	arrived      = regexp.MustCompile(logged + `volume '[^']+' is '[^']+' on the target$`)
	lvmCreated   = regexp.MustCompile(logged + ` *Logical volume "[^"]+" created\.$`)
	lvmFinished  = regexp.MustCompile(logged + `(?: *Logical volume \S+ changed\.$|\d+ bytes .*copied, )`)
	copyBegun    = regexp.MustCompile(logged + `starting (?:storage migration|online/live migration on .*)$`)
	switchedOver = regexp.MustCompile(logged + `migration status: completed$`)
	keptOriginal = regexp.MustCompile(logged + `ERROR: removing local copy of '([^']+)' failed`)
	aborted      = regexp.MustCompile(logged + `ERROR: migration aborted \(duration [\d:]+\): (.+)`)
	anyError     = regexp.MustCompile(logged + `ERROR: (.+)`)
	copyCommand  = regexp.MustCompile(`command 'set -o pipefail .*' failed: `)
	stamp        = regexp.MustCompile(logged + `(?:\[[\w-]+\] )?`)
)

// migrateLog follows a migration. That takes the source storage's lock only at its end, to free the old disks.
// It takes the target's to allocate each disk, but only on LVM or if the guest runs. So most give up their turn
// as soon as their task runs, and take it again when the last disk has arrived.
type migrateLog struct {
	diskLog
	// locksTarget means that it also needs a turn before each disk's copy.
	locksTarget bool
	// created means that LVM has made the present disk on the target. Proxmox 9 then changes a setting of a thin volume
	// under the same lock. So the turn ends at the line that says so, or else when dd next reports its progress.
	created        bool
	found, arrived int
	kept           []string
}

// Migration reads a migration's log.
func Migration(j *job.Job, notes engine.Notes) engine.LogReader {
	return &migrateLog{diskLog: diskLog{job: j, stage: engine.Stage{Copying: !notes.LocksTarget}}, locksTarget: notes.LocksTarget}
}

func (l *migrateLog) Read(line string) {
	switch {
	case foundLocal.MatchString(line):
		l.found++
	case arrived.MatchString(line):
		l.arrived++
		l.created = false
		l.stage.Copying = l.arrived < l.found && !l.locksTarget
		l.stage.Freeing = l.arrived >= l.found
	case lvmCreated.MatchString(line):
		l.created = true
	case copyBegun.MatchString(line), l.created && lvmFinished.MatchString(line):
		l.stage.Copying, l.stage.Freeing = true, false
	case switchedOver.MatchString(line):
		l.stage.Copying, l.stage.Freeing = false, true
	}
	if m := keptOriginal.FindStringSubmatch(line); m != nil && l.owns(m[1]) {
		note(&l.kept, Orphan(m[1]))
	}
}

// Orphans names the old disks of a guest that has moved.
func (l *migrateLog) Orphans(bool) []string { return l.kept }

// migrationError returns why a migration failed. Its exit status says only "migration aborted" or "migration problems".
func migrationError(log []string) string {
	for _, pattern := range []*regexp.Regexp{aborted, anyError} {
		if at := slices.IndexFunc(log, pattern.MatchString); at >= 0 {
			return pattern.FindStringSubmatch(log[at])[1]
		}
	}
	return ""
}

// MigrationCause is migrationError, but prefers what the target has said. If a copy fails, Proxmox's own error names only a command and its exit code.
func MigrationCause(log []string) string {
	for _, line := range log {
		text := stamp.ReplaceAllString(line, "")
		if !strings.HasPrefix(text, "ERROR: ") && (pve.SaysFull(text) || pve.CleanUpTimeout(text) != "" || strings.HasSuffix(text, " already exists")) {
			return text
		}
	}
	return copyCommand.ReplaceAllString(migrationError(log), "")
}

// MigrationEnd is how far a failed migration came.
type MigrationEnd struct {
	// FoundDisks means that it got as far as listing the guest's local disks, and MayHaveCopied that it accepted them.
	FoundDisks, MayHaveCopied bool
	// Aborted means that the guest has stayed where it was.
	Aborted bool
}

// EndOfMigration reads the log of one that has failed.
func EndOfMigration(log []string) MigrationEnd {
	has := func(line *regexp.Regexp) bool { return slices.ContainsFunc(log, line.MatchString) }
	return MigrationEnd{FoundDisks: has(foundLocal), MayHaveCopied: has(foundLocal) && !has(scanFailed), Aborted: has(aborted)}
}
