package differential

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A script has one step on each line:
//
//	alice is capmox                 which program a caller uses; the default is terraform
//	hold allocations STORAGE        each allocation there stands still, with the storage's lock held
//	hold copies STORAGE             each copy to it stands still
//	hold work [TYPE]                each task of that type, or of any, stands still in its main step
//	hold handovers                  each migration stands still with its config on the target, and locked
//	hold ha manager, hold ha nodes  HA reads no request, or begins no task
//	hold storage STORAGE            something outside the API holds the storage's lock
//	hold guest VMID                 the guest's config has a lock, and no task is behind it
//	skip SECONDS                    that long passes for those who wait for a lock
//	rest                            all holds end, and everything asked for so far runs to its end
//	alice POST pve1/qemu FORM       a call under /nodes, with any method
//	alice ATTACH pve1/qemu/200 FORM reads the config, and writes FORM only if its slot is free
//	alice UPLOAD NAME CONTENT       uploads an ISO to pve1's storage local
//	alice WATCH                     reads the status of every task that the others have been given
//
// The next step begins once a call has arrived, answered or not. A call may end in "awaited", and its
// client then polls the task. Or it may end in "hangs-up", and its client leaves unless it has its answer.
// Otherwise the client first looks at its task when the script is over.
type script []step

type step struct{ who, verb, target, form, manner string }

const awaited, hangsUp = "awaited", "hangs-up"

func parse(text string) (s script) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words, next := strings.Fields(line), step{}
		if len(words) == 0 {
			continue
		}
		if slices.Contains(everyone, words[0]) {
			next.who, words = words[0], words[1:]
		}
		if last := len(words) - 1; last > 0 && (words[last] == awaited || words[last] == hangsUp) {
			next.manner, words = words[last], words[:last]
		}
		words = append(words, "", "", "")
		next.verb, next.target, next.form = words[0], words[1], words[2]
		s = append(s, next)
	}
	return s
}

// request is the step without its manner.
func (s step) request() string {
	return strings.Join(strings.Fields(fmt.Sprintln(s.who, s.verb, s.target, s.form)), " ")
}

func (s step) String() string { return strings.TrimSpace(s.request() + " " + s.manner) }

// programOf returns the name of the program that a caller uses.
func (s script) programOf(who string) string {
	for _, step := range s {
		if step.who == who && step.verb == "is" {
			return step.target
		}
	}
	return "terraform"
}

func (s step) isCall() bool { return s.who != "" && s.verb != "is" && s.verb != "WATCH" }

// isObstacle is true of the steps that make life harder for later calls.
func (s step) isObstacle() bool { return s.verb == "hold" || s.who == outsider }

func (s step) isRead() bool { return s.verb == "GET" }

func (s step) isStop() bool { return strings.HasSuffix(s.target, "/status/stop") }

func (s step) isStart() bool { return strings.HasSuffix(s.target, "/status/start") }

func (s step) isClone() bool { return strings.HasSuffix(s.target, "/clone") }

func (s step) isMigration() bool { return strings.HasSuffix(s.target, "/migrate") }

// node returns the one that a call names in its path.
func (s step) node() string { return strings.Split(s.target, "/")[0] }

func (s step) isDestroy() bool {
	return s.verb == "DELETE" && strings.HasSuffix(s.target, "/"+s.guest())
}

func (s step) param(key string) string {
	values, _ := url.ParseQuery(s.form)
	return values.Get(key)
}

// makes returns the ID of the guest that a clone or create makes.
func (s step) makes() string {
	if strings.HasSuffix(s.target, "/vzdump") {
		return ""
	}
	return cmp.Or(s.param("newid"), s.param("vmid"))
}

var (
	guestInPath = regexp.MustCompile(`/(?:qemu|lxc)/(\d+)`)
	isoName     = regexp.MustCompile(`\w+\.iso`)
)

func (s step) inPath() string {
	if match := guestInPath.FindStringSubmatch(s.target); match != nil {
		return match[1]
	}
	return ""
}

// guest returns the ID of the guest that a call changes or reads.
func (s step) guest() string { return cmp.Or(s.makes(), s.inPath()) }

func (s step) makesGuestOf(other step) bool { return s.makes() != "" && s.makes() == other.guest() }

// copies reports whether a call keeps a guest's present state, in a snapshot or a clone.
func (s step) copies() bool {
	return s.verb == "POST" && (strings.HasSuffix(s.target, "/snapshot") || s.isClone())
}

func (s step) bringsFile() bool {
	return s.verb == "UPLOAD" || strings.HasSuffix(s.target, "/download-url")
}

// subjects names the guests and the file that a call is about.
func (s step) subjects() []string {
	return slices.DeleteFunc([]string{s.makes(), s.inPath(), isoName.FindString(s.String())}, func(name string) bool { return name == "" })
}

func (s step) isAbout(subject string) bool { return slices.Contains(s.subjects(), subject) }
