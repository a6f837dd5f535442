package harm

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// relay stands between a replica and one of the test's servers until cut. What
// the server sends goes through back.
func relay(t *testing.T, server string, back func(to io.Writer, from io.Reader)) (addr string, cut func()) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	cut = func() {
		_ = l.Close()
		cancel()
	}
	t.Cleanup(cut)
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go join(ctx, client, server, back)
		}
	}()
	return l.Addr().String(), cut
}

// join ends both connections as soon as one side or ctx ends.
func join(ctx context.Context, client net.Conn, addr string, back func(io.Writer, io.Reader)) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, end := context.WithCancel(ctx)
	defer end()
	go func() { unchanged(server, client); end() }()
	go func() { back(client, server); end() }()
	<-ctx.Done()
}

func unchanged(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }
