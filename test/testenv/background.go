package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Background runs a command until the test ends. It fails the test if the command ends sooner,
// and calls exited. A test that fails is shown the end of the command's output.
func Background(t testing.TB, cmd *exec.Cmd, exited func()) {
	t.Helper()
	name := filepath.Base(cmd.Path)
	output, err := os.Create(filepath.Join(t.ArtifactDir(), name+".log"))
	require.NoError(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	endWithParent(cmd)
	require.NoError(t, cmd.Start())

	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := cmd.Wait(); t.Context().Err() == nil {
			t.Errorf("%s ended by itself: %v", name, err)
			exited()
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-done
		if t.Failed() {
			const tail = 1500
			text, _ := os.ReadFile(output.Name())
			t.Logf("the end of %s's output (-artifacts keeps it all):\n%s", name, text[max(0, len(text)-tail):])
		}
	})
}
