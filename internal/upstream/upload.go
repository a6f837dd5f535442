package upstream

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// upload streams a long body while its request watches for an early reply.
type upload struct {
	done chan struct{}
	err  error
}

func startUpload(c *conn, body io.ReadCloser, length int64) *upload {
	u := &upload{done: make(chan struct{})}
	go func() {
		defer body.Close()
		u.err = stream(c, body, length)
		close(u.done)
		if u.err != nil {
			c.abort()
		}
	}()
	return u
}

// stream returns an error only if no reply can be expected.
func stream(c *conn, body io.Reader, length int64) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for length > 0 {
		n, readErr := body.Read(buffer[:min(length, bufferSize)])
		length -= int64(n)
		_ = c.socket.SetWriteDeadline(time.Now().Add(c.node.limits.stall))
		if _, err := c.tls.Write(buffer[:n]); errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.New("the node stopped reading the request's body")
		} else if err != nil {
			// The node hung up, most likely after a refusal that is still to be read.
			return nil
		}
		if readErr != nil && length > 0 {
			return fmt.Errorf("reading the request's body: %w", unexpected(readErr))
		}
	}
	return nil
}

func (u *upload) ended() bool {
	select {
	case <-u.done:
		return true
	default:
		return false
	}
}

func (u *upload) failure() error {
	if !u.ended() {
		return nil
	}
	return u.err
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
