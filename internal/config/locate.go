package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// locating names the settings that a command needs in order to reach the pvegate on this machine.
var locating = []string{"admin-listen", "data-dir", "secret-key"}

// misspelt is the error about a name that is nearly that of a setting.
type misspelt struct {
	error
	meant string
}

// Locate is Load for a command that talks to a running pvegate, which goes on with the settings that it has
// read before. So a mistake in them need not stop the command. Locate returns it as flaw, along with only
// the settings that lead to that pvegate. It fails if the mistake may be in one of those.
func Locate(flags *pflag.FlagSet, environ []string) (s Settings, flaw, err error) {
	if s, flaw = Load(flags, environ); flaw == nil {
		return s, nil, nil
	}
	l, err := newLoader(flags, environ)
	if concernsLocating(err) {
		return Settings{}, nil, err
	}
	if path, _ := l.find(configFile); path.values != nil && fileIn(path.values[0]) != "" {
		file, ok := salvage(fileIn(path.values[0]))
		if !ok {
			return Settings{}, nil, flaw
		}
		l.sources = append(l.sources, file)
	}
	s = Settings{DataDir: l.dataDir}
	if l.decode(slices.DeleteFunc(s.table(), func(st setting) bool { return !slices.Contains(locating, st.name) })) != nil {
		return Settings{}, nil, flaw
	}
	s.TLS.ExportDir = s.DataDir
	return s, flaw, nil
}

func concernsLocating(err error) bool {
	typo, ok := errors.AsType[misspelt](err)
	return ok && (typo.meant == configFile.name || slices.Contains(locating, strings.TrimSuffix(typo.meant, fileSuffix)))
}

// salvage reads each line of a broken file by itself. It reports false unless it is sure of the locating settings.
func salvage(path string) (found source, ok bool) {
	data, err := readSmallFile(path)
	if err != nil {
		return nil, false
	}
	found = source{}
	for line := range strings.Lines(fileText(data)) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		one, _, err := yamlFile{path: path}.read([]byte(line))
		for _, name := range locating {
			for _, spelling := range []string{name + fileSuffix, name} {
				if e, set := one[spelling]; set {
					found[spelling] = e
				}
			}
			if concernsLocating(err) || strings.Contains(line, name) && len(one) == 0 {
				return nil, false
			}
		}
	}
	return found, true
}
