package rawtcp

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// onBoth holds the raw calls to what package net does.
func onBoth(t *testing.T, test func(t *testing.T, c net.Conn, peer *net.TCPConn)) {
	for name, wrap := range map[string]func(*net.TCPConn) net.Conn{"raw": newConn, "net": func(c *net.TCPConn) net.Conn { return c }} {
		t.Run(name, func(t *testing.T) {
			l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			require.NoError(t, err)
			defer l.Close()
			tcp, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
			require.NoError(t, err)
			defer tcp.Close()
			peer, err := l.AcceptTCP()
			require.NoError(t, err)
			defer peer.Close()
			test(t, wrap(tcp), peer)
		})
	}
}

func requireFailed(t *testing.T, op string, cause, err error) {
	t.Helper()
	var failed *net.OpError
	require.ErrorAs(t, err, &failed)
	require.Equal(t, op, failed.Op)
	require.ErrorIs(t, err, cause)
}

func TestMoreThanASocketHoldsPassesBothWaysAtOnce(t *testing.T) {
	sent := make([]byte, 16<<20)
	rand.Read(sent)
	onBoth(t, func(t *testing.T, c net.Conn, peer *net.TCPConn) {
		go func() {
			_, _ = io.CopyN(peer, peer, int64(len(sent))) // The comparison shows a failure.
			peer.Close()
		}()
		written := make(chan int)
		go func() {
			n, err := c.Write(sent)
			assert.NoError(t, err)
			written <- n
		}()
		echo, err := io.ReadAll(c)
		require.NoError(t, err)
		require.True(t, bytes.Equal(sent, echo))
		require.Equal(t, len(sent), <-written)
	})
}

func TestAWriteThatTimesOutSaysHowMuchLeft(t *testing.T) {
	onBoth(t, func(t *testing.T, c net.Conn, peer *net.TCPConn) {
		require.NoError(t, c.SetDeadline(time.Now().Add(100*time.Millisecond)))
		n, err := c.Write(make([]byte, 64<<20))
		requireFailed(t, "write", os.ErrDeadlineExceeded, err)
		_, err = c.Read(make([]byte, 1))
		requireFailed(t, "read", os.ErrDeadlineExceeded, err)
		c.Close()
		arrived, err := io.Copy(io.Discard, peer)
		require.NoError(t, err)
		require.EqualValues(t, n, arrived)
	})
}

func TestAResetIsAnError(t *testing.T) {
	onBoth(t, func(t *testing.T, c net.Conn, peer *net.TCPConn) {
		require.NoError(t, peer.SetLinger(0))
		peer.Close()
		_, err := c.Read(make([]byte, 1))
		requireFailed(t, "read", syscall.ECONNRESET, err)
		n, err := c.Write([]byte("a"))
		requireFailed(t, "write", syscall.EPIPE, err)
		require.Zero(t, n)
	})
}

func TestCloseEndsARead(t *testing.T) {
	onBoth(t, func(t *testing.T, c net.Conn, _ *net.TCPConn) {
		go c.Close()
		_, err := c.Read(make([]byte, 1))
		requireFailed(t, "read", net.ErrClosed, err)
	})
}
