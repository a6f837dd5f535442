package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// maxFileSize bounds a settings file or a secret's file.
const maxFileSize = 4 << 20

// An entry is a value as typed, and where, for error messages.
type entry struct {
	value, origin string
	// dir is what a relative path starts from. Empty is the working directory.
	dir string
}

// A layer is what one source sets, by name.
type layer map[string]entry

// add treats an empty value as unset, as templates leave many of them.
func (l layer) add(name string, e entry) {
	if e.value != "" {
		l[name] = e
	}
}

// Load reads the settings from the flags that AddFlags defined, then environ (as
// from os.Environ), then the file that either names. Each error is one line.
func Load(flags *pflag.FlagSet, environ []string) (Settings, error) {
	env := environment(environ)
	variables, err := readVariables(env)
	if err != nil {
		return Settings{}, err
	}
	l := loader{layers: []layer{readFlags(flags), variables}, home: env["HOME"]}
	s := Settings{DataDir: defaultDataDir(env, runtime.GOOS, os.Geteuid())}

	path, err := l.find(configFile)
	if err != nil {
		return Settings{}, err
	}
	if path.value != "" {
		var file layer
		if file, s.Callers, err = readFile(path); err != nil {
			return Settings{}, err
		}
		l.layers = append(l.layers, file)
	}
	for _, st := range table {
		e, err := l.find(st)
		if err != nil {
			return Settings{}, err
		}
		if e.value == "" {
			continue
		}
		if err := st.apply(&s, e.value); err != nil {
			return Settings{}, fmt.Errorf("%s: %w", e.origin, err)
		}
	}
	s.TLS.ExportDir = s.DataDir
	if err := s.validate(); err != nil {
		return Settings{}, err
	}
	return s, nil
}

func (st setting) apply(s *Settings, value string) error {
	if st.choices != nil {
		var err error
		if value, err = choose(value, st.choices); err != nil {
			return err
		}
	}
	return st.set(s, value)
}

func choose(value string, choices []string) (string, error) {
	if lower := strings.ToLower(value); slices.Contains(choices, lower) {
		return lower, nil
	}
	return "", fmt.Errorf("%s is not known: use %s", quote(value), oneOf(choices))
}

type loader struct {
	layers []layer
	home   string
}

// find returns the value from the first layer that has one, or the default.
func (l loader) find(st setting) (entry, error) {
	for _, layer := range l.layers {
		e, direct := layer[st.name]
		twin, indirect := layer[st.name+fileSuffix]
		switch {
		case direct && indirect:
			return entry{}, fmt.Errorf("%s and %s are both set: keep one", e.origin, twin.origin)
		case indirect:
			return readSecretFile(l.path(twin), twin.origin)
		case direct:
			if st.isPath() {
				e.value = l.path(e)
			}
			return e, nil
		}
	}
	return entry{value: st.def, origin: "--" + st.name}, nil
}

func (l loader) path(e entry) string {
	if rest, ok := strings.CutPrefix(e.value, "~/"); ok && l.home != "" {
		return filepath.Join(l.home, rest)
	}
	if filepath.IsAbs(e.value) {
		return e.value
	}
	return filepath.Join(e.dir, e.value)
}

// readSmallFile leaves the path out of its errors, for the caller to add if it is safe.
func readSmallFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	var data []byte
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if len(data) > maxFileSize {
		return nil, errors.New("file is over 4 MiB")
	}
	return data, err
}

func defaultDataDir(env map[string]string, goos string, uid int) string {
	switch home := env["HOME"]; {
	case goos == "windows" && env["LOCALAPPDATA"] != "":
		return filepath.Join(env["LOCALAPPDATA"], "pvegate")
	case uid == 0 || home == "":
		return "/var/lib/pvegate"
	case filepath.IsAbs(env["XDG_STATE_HOME"]):
		return filepath.Join(env["XDG_STATE_HOME"], "pvegate")
	case goos == "darwin":
		return filepath.Join(home, "Library", "Application Support", "pvegate")
	default:
		return filepath.Join(home, ".local", "state", "pvegate")
	}
}
