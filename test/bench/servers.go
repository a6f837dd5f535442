package main

import (
	"context"
	"embed"
	"net"
	"net/url"
	"strings"
)

//go:embed configs
var configs embed.FS

// proxy is a running proxy, and the way to Proxmox through it.
type proxy struct {
	*process
	proxmox
}

func (l *lab) through(p *process, upstream proxmox) *proxy {
	upstream.url, upstream.caFile = "https://127.0.0.1:"+p.port, l.keyPair
	return &proxy{p, upstream}
}

// pvegate starts the real binary with its defaults, but for the settings given in YAML.
func (l *lab) pvegate(ctx context.Context, upstream proxmox, settings string) (*proxy, error) {
	p, err := l.start(ctx, l.binary, func(port, dir string) ([]string, error) { return l.serveArgs(upstream, settings, port, dir) })
	if err != nil {
		return nil, err
	}
	return l.through(p, upstream), nil
}

func (l *lab) serveArgs(upstream proxmox, settings, port, dir string) ([]string, error) {
	file, err := l.file(settings)
	return []string{
		"serve", "--config", file, "--upstream", upstream.url, "--upstream-ca", upstream.caFile, "--data-dir", dir,
		"--listen", "127.0.0.1:" + port, "--admin-listen", "127.0.0.1:0", "--tls-cert", l.keyPair, "--tls-key", l.keyPair,
	}, err
}

// answerAtOnce is the setting that gives root a task ID without a wait, so that few connections fill a long queue.
const answerAtOnce = "callers:\n  root@pam:\n    answer-after: 1ms\n"

// redis starts a server with an append-only file, and returns the setting that names it.
func (l *lab) redis(ctx context.Context) (p *process, setting string, err error) {
	p, err = l.start(ctx, "redis-server", func(port, _ string) ([]string, error) {
		setting = "redis-url: redis://127.0.0.1:" + port + "\n"
		return []string{"--bind", "127.0.0.1", "--port", port, "--appendonly", "yes", "--save", ""}, nil
	})
	return p, setting, err
}

// rivals are the general proxies. Each has a file in configs, whose path follows its arguments.
var rivals = []rival{
	{"nginx", "nginx", []string{"-e", "stderr", "-p", ".", "-c"}},
	{"HAProxy", "haproxy", []string{"-db", "-f"}},
	{"Caddy", "caddy", []string{"run", "--adapter", "caddyfile", "--config"}},
}

type rival struct {
	name, program string
	args          []string
}

func (l *lab) rival(ctx context.Context, r rival, upstream proxmox) (*proxy, error) {
	config, err := configs.ReadFile("configs/" + r.program + ".conf")
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(upstream.url)
	if err != nil {
		return nil, err
	}
	name := u.Hostname()
	if net.ParseIP(name) != nil { // nginx verifies names only, and a node's certificate has its own.
		name = upstream.node
	}
	p, err := l.start(ctx, r.program, func(port, _ string) ([]string, error) {
		file, err := l.file(strings.NewReplacer(
			"@PORT@", port, "@KEYPAIR@", l.keyPair, "@UPSTREAM@", u.Host, "@NAME@", name, "@CA@", upstream.caFile,
		).Replace(string(config)))
		return append(r.args, file), err
	})
	if err != nil {
		return nil, err
	}
	return l.through(p, upstream), nil
}
