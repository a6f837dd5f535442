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

// An entry is what one source gives for one setting.
type entry struct {
	// values are as typed. Only a list has more than one.
	values []string
	// origin names the flag, variable or line, for error messages.
	origin string
	// dir is what a relative path starts from. Empty is the working directory.
	dir string
}

// A source is the flags, the variables or the file: its entries by setting name.
type source map[string]entry

// add treats an empty value as unset, as templates leave many of them.
func (from source) add(name, origin, dir string, values ...string) {
	e := entry{origin: origin, dir: dir}
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			e.values = append(e.values, value)
			from[name] = e
		}
	}
}

// Load reads the settings from the flags that AddFlags defined, if any, then environ (as
// from os.Environ), then the file that either names. Each error is one line.
func Load(flags *pflag.FlagSet, environ []string) (Settings, error) {
	l, err := newLoader(flags, environ)
	if err != nil {
		return Settings{}, err
	}
	s := Settings{DataDir: l.dataDir, variables: l.publicVariables()}
	// find fails only for a secret.
	if path, _ := l.find(configFile); path.values != nil {
		var file source
		if file, s.Callers, err = readFile(path.values[0], path.origin); err != nil {
			return Settings{}, err
		}
		l.sources = append(l.sources, file)
	}
	return l.complete(s)
}

// loader holds the sources, the strongest first.
type loader struct {
	sources []source
	// home stands for ~ in a path, and dataDir is the default data directory.
	home, dataDir string
}

// newLoader has the flags and the variables. If one of the variables is misspelt, it has the others.
func newLoader(flags *pflag.FlagSet, environ []string) (loader, error) {
	env := environment(environ)
	variables, err := readVariables(env)
	return loader{sources: []source{readFlags(flags), variables}, home: env["HOME"], dataDir: defaultDataDir(env, runtime.GOOS, os.Geteuid())}, err
}

// complete fills in s from the sources, and checks it as a whole.
func (l loader) complete(s Settings) (Settings, error) {
	if err := l.decode(s.table()); err != nil {
		return Settings{}, err
	}
	s.TLS.ExportDir = s.DataDir
	s.ListenGiven = slices.ContainsFunc(l.sources, func(from source) bool { return from["listen"].values != nil })
	return s, s.validate()
}

// decode fills the fields that table is bound to. A value that another source overrides is never parsed.
func (l loader) decode(table []setting) error {
	for _, st := range table {
		e, err := l.find(st)
		if err != nil {
			return err
		}
		if e.values == nil {
			continue
		}
		if value := e.values[0]; st.choices != nil {
			if e.values[0] = strings.ToLower(value); !slices.Contains(st.choices, e.values[0]) {
				return fmt.Errorf("%s: %s is not known: use %s", e.origin, quote(value), oneOf(st.choices))
			}
		}
		if err := st.set(e.values); err != nil {
			return fmt.Errorf("%s: %w", e.origin, err)
		}
	}
	return nil
}

// find returns the entry of the first source that has one, or else the default.
func (l loader) find(st setting) (entry, error) {
	for _, from := range l.sources {
		e, direct := from[st.name]
		file, indirect := from[st.name+fileSuffix]
		switch {
		case direct && indirect:
			return entry{}, bothSet(e, file)
		case indirect:
			return readSecretFile(l.path(file), file.origin)
		case direct:
			if st.arg == argFile || st.arg == argDir {
				e.values = []string{l.path(e)}
			}
			return e, nil
		}
	}
	if st.def == "" {
		return entry{}, nil
	}
	return entry{values: []string{st.def}, origin: "--" + st.name}, nil
}

func bothSet(secret, file entry) error {
	return fmt.Errorf("%s and %s are both set: keep one", secret.origin, file.origin)
}

func (l loader) path(e entry) string {
	path := e.values[0]
	if rest, ok := strings.CutPrefix(path, "~/"); ok && l.home != "" {
		return filepath.Join(l.home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.dir, path)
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
		return packagedData
	case filepath.IsAbs(env["XDG_STATE_HOME"]):
		return filepath.Join(env["XDG_STATE_HOME"], "pvegate")
	case goos == "darwin":
		return filepath.Join(home, "Library", "Application Support", "pvegate")
	default:
		return filepath.Join(home, ".local", "state", "pvegate")
	}
}
