package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func fileAt(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAMistakeElsewhereDoesNotHideTheRunningPvegate(t *testing.T) {
	const location = "admin-listen: 127.0.0.1:9807 # the lab's\n# data-dir: /old\ndata-dir: /lab\n"
	for mistake, named := range map[string]string{
		"queue-wiat: 1h":               `line 4: unknown key "queue-wiat"`,
		"queue-wait: soon":             "line 4: queue-wait",
		"callers:\n\tweb: {}":          "not valid YAML",
		"tls-cert: only.pem":           "go together",
		"callers: {a@pve: {strct: 1}}": `did you mean "strict"`,
	} {
		s, flaw, err := Locate(nil, []string{"PVEGATE_CONFIG=" + fileAt(t, t.TempDir()+"/f", location+mistake)})
		require.NoError(t, err, mistake)
		require.ErrorContains(t, flaw, named)
		require.Equal(t, []string{"127.0.0.1:9807", "/lab"}, []string{s.AdminListen, s.DataDir}, mistake)
	}
	s, flaw, err := Locate(nil, []string{"PVEGATE_UPSTRAEM=pve1", "PVEGATE_DATA_DIR=/lab"})
	require.NoError(t, err)
	require.ErrorContains(t, flaw, "did you mean PVEGATE_UPSTREAM")
	require.Equal(t, "/lab", s.DataDir)
}

func TestAMistakeThatCouldLeadToAnotherPvegateIsAnError(t *testing.T) {
	for _, mistake := range []string{"admin-lisen: :9807", "admin-listen: [", "admin-listen: x:y", "x: 1\ndatadir: /lab", "{x: 1,\n data-dir: /lab, y: 2}"} {
		_, _, err := Locate(nil, []string{"PVEGATE_CONFIG=" + fileAt(t, t.TempDir()+"/f", mistake)})
		require.Error(t, err, mistake)
	}
	_, _, err := Locate(nil, []string{"PVEGATE_DATADIR=/lab"})
	require.ErrorContains(t, err, "did you mean PVEGATE_DATA_DIR")
}

func TestACommandFindsWhatSystemdGivesThePackagedServices(t *testing.T) {
	const mainKey, labKey = "the main service's key # of 32 characters", "the second service's key, of 32 characters"
	root := t.TempDir()
	fileAt(t, root+packagedConfig, "upstream: pve1")
	fileAt(t, root+packagedVariables, "# A comment\nnonsense\nPVEGATE_SECRET_KEY=\""+mainKey+"\"\r\nPVEGATE_QUEUE_LENGTH=5")
	lab := fileAt(t, root+"/etc/pvegate/lab.yaml", "upstream: lab1")
	fileAt(t, root+packagedVariables+"-lab", "PVEGATE_SECRET_KEY="+labKey)
	fileAt(t, root+packagedData+"-lab/pvegate.db", "")
	load := func(environ ...string) Settings {
		s, err := Load(nil, WithPackaged(root, nil, environ))
		require.NoError(t, err)
		return s
	}

	s := load("PVEGATE_DATA_DIR="+root+packagedData, "PVEGATE_SECRET_KEY=", "PVEGATE_QUEUE_LENGTH=6")
	require.Equal(t, []string{"pve1:8006", mainKey}, []string{s.Upstreams[0].Host, s.secretKey})
	require.Equal(t, 6, s.QueueLength)
	s = load("PVEGATE_CONFIG=" + lab)
	require.Equal(t, []string{"lab1:8006", labKey, root + packagedData + "-lab"}, []string{s.Upstreams[0].Host, s.secretKey, s.DataDir})
	s = load("PVEGATE_DATA_DIR=/elsewhere")
	require.Empty(t, s.Upstreams)
	require.Empty(t, s.secretKey)
}
