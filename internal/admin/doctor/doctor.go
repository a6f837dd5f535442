// Package doctor checks a set-up from the outside. It only reads: it reserves no
// ID, and makes no file, key or record. It sends a notification only if asked to.
package doctor

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/pve"
)

// checkWithin bounds each group of checks.
const checkWithin = 20 * time.Second

// Options says what to examine. Either Settings has upstreams or URL is set.
type Options struct {
	Settings config.Settings
	// URL is where clients reach pvegate, and CAFile what they trust. Both may be unset.
	URL    *url.URL
	CAFile string
	// Token is a Proxmox API token, or empty.
	Token string
	// TestNotify sends a test to each notification URL.
	TestNotify bool
	// Command returns what to type for one of pvegate's commands, or false if that cannot be shown.
	Command func(name string) (string, bool)
}

// Remote reports whether the doctor is away from pvegate's host, without its settings.
func (o Options) Remote() bool { return len(o.Settings.Upstreams) == 0 }

type verdict string

const (
	ok      verdict = "ok"
	skipped verdict = "skip"
	warning verdict = "warn"
	failed  verdict = "FAIL"
)

type doctor struct {
	Options
	out      io.Writer
	failures int
	// running is the status of the pvegate that answered, if one did.
	running *status.Status
	nodes   []node
	// identities are the nodes', and accepted is set once Proxmox has taken the token.
	identities []string
	accepted   *pve.Client
	// privileges are the accepted token's, and members are the cluster's nodes as it sees them.
	privileges privileges
	members    map[string]pve.Params
	closers    []func()
	// private means that clients need pvegate's own certificate to verify it.
	private bool
}

// Run prints a line for each check and then the settings for clients. It returns an error if a check failed.
func Run(ctx context.Context, o Options, out io.Writer) error {
	d := &doctor{Options: o, out: out}
	defer func() {
		for _, release := range d.closers {
			release()
		}
	}()
	for _, check := range []func(context.Context){d.checkRunning, d.checkUpstreams, d.checkCertificate, d.checkStore, d.checkToken, d.checkTemplates, d.checkNames, d.checkNotify} {
		limited, cancel := context.WithTimeout(ctx, checkWithin)
		check(limited)
		cancel()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	d.printSettings()
	if d.failures > 0 {
		return fmt.Errorf("%s failed", status.Plural(d.failures, "check"))
	}
	return nil
}

func (d *doctor) say(v verdict, topic, format string, args ...any) {
	if v == failed {
		d.failures++
	}
	fmt.Fprintf(d.out, "%-4s  %-11s  %s\n", v, topic, config.Printable(advised.ReplaceAllStringFunc(fmt.Sprintf(format, args...), d.pastable)))
}

// advised finds the commands in a line, which may come from any package's error.
var advised = regexp.MustCompile("`pvegate ([a-z]+)( [^`]*)?`")

func (d *doctor) pastable(command string) string {
	m := advised.FindStringSubmatch(command)
	if line, ok := d.Command(m[1]); ok {
		return "`" + line + m[2] + "`"
	}
	return "pvegate's " + m[1] + m[2] + " command with these same flags"
}

func (d *doctor) checkRunning(ctx context.Context) {
	const topic = "pvegate"
	c, err := client.Local(d.Settings)
	if d.Remote() {
		c, err = client.Remote(d.URL.String(), d.Token, d.CAFile)
	}
	var present status.Status
	if err == nil {
		defer c.Close()
		present, err = c.Status(ctx, 0)
	}
	switch {
	case client.Lasting(err), err != nil && d.Remote() && d.Token != "":
		d.say(failed, topic, "%v", err)
		return
	case err != nil: // It is worth checking the settings before the first start.
		d.say(skipped, topic, "%v", err)
		return
	}
	d.running = &present
	d.say(ok, topic, "version %s is serving", present.Version)
	if present.Draining {
		d.say(warning, topic, "it is draining, so it protects nothing: run `pvegate resume`")
	}
	for _, f := range present.Findings {
		d.say(warning, "finding", "%s: see `pvegate status`", strings.ReplaceAll(f.Title, "`", "'")) // A guest's name must not pass for a command.
	}
}
