package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const startWithin = 30 * time.Second

// process is a server on a loopback port.
type process struct {
	port string
	pid  int
	// stop ends the process and waits for it.
	stop func()
}

// starting keeps two servers from being given the same free port.
var starting sync.Mutex

// start runs a program in a directory of its own, and waits until it listens.
func (l *lab) start(ctx context.Context, program string, arguments func(port, dir string) ([]string, error)) (*process, error) {
	starting.Lock()
	defer starting.Unlock()
	dir, err := os.MkdirTemp(l.dir, filepath.Base(program))
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	args, err := arguments(port, dir)
	if err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		return nil, err
	}
	defer output.Close()

	life, end := context.WithCancel(ctx)
	cmd := exec.CommandContext(life, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = []string{"HOME=" + dir, "PVEGATE_STOP_WAIT=0s", "PVEGATE_SECRET_KEY=a secret key for benchmarks, and for nothing else"}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := cmd.Start(); err != nil {
		end()
		return nil, fmt.Errorf("%w: install it, or choose other rows", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // An early exit shows as a failure to listen or to answer.
		end()
		close(exited)
	}()
	p := &process{port: port, pid: cmd.Process.Pid, stop: func() { end(); <-exited }}
	for began := time.Now(); time.Since(began) < startWithin && sleep(life, 10*time.Millisecond) == nil; {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			return p, conn.Close()
		}
	}
	p.stop()
	said, _ := os.ReadFile(output.Name())
	return nil, fmt.Errorf("%s did not start:\n%s", program, said)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// cpu is the processor time that the process and its workers have used.
func (p *process) cpu() (time.Duration, error) {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	if err != nil {
		return 0, err
	}
	var user, system time.Duration
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if _, err := fmt.Sscan(afterName[11]+" "+afterName[12], &user, &system); err != nil {
		return 0, err
	}
	total := (user + system) * tick
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.pid))
	if err != nil {
		return 0, err
	}
	for child := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(child)
		used, err := (&process{pid: pid}).cpu()
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}

// peakMemory is the most that the process has had resident, in bytes, mapped files included.
func (p *process) peakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	if err != nil {
		return 0, err
	}
	var kib int64
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(value, &kib)
	return kib << 10, err
}
