package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// standIns take the place of secrets that are in files of their own, where other settings depend on them.
var standIns = map[string]string{"redis-url": "redis://redis", "acme-cloudflare-token": "token"}

// Check reads a YAML file, a file of variables, or one of each, as Load would. It goes by those files alone:
// it reads no variable of this process, and opens no file that they name. So it gives the same
// answer for a copy on another machine. The result is not fit to serve with.
func Check(paths ...string) (Settings, error) {
	var s Settings
	var variables, file source
	for _, path := range paths {
		data, err := readSmallFile(path)
		if err != nil {
			return s, fmt.Errorf("cannot read %q (%w)", path, err)
		}
		switch env := (envFile{path, fileText(data)}); {
		case env.plausible() && variables == nil:
			variables, err = env.source()
		case !env.plausible() && file == nil:
			file, s.Callers, err = yamlFile{path: path}.read(data)
		default:
			err = fmt.Errorf("pvegate reads one YAML file and one file of variables, and %s is a second of its kind: check it by itself", path)
		}
		if err != nil {
			return s, err
		}
	}
	for _, from := range []source{variables, file} {
		if err := from.leaveSecretFilesShut(); err != nil {
			return s, err
		}
	}
	return loader{sources: []source{variables, file}}.complete(s)
}

// source reads the settings among a file's variables, and notes the line of each.
func (f envFile) source() (source, error) {
	found := source{}
	for number, line := range f.lines {
		name, value, err := f.variable(number, line)
		if err != nil {
			return nil, err
		}
		at := fmt.Sprintf("%s line %d", f.path, number)
		if upper := strings.ToUpper(name); upper != name && strings.HasPrefix(upper, variablePrefix) {
			return nil, fmt.Errorf("%s: pvegate reads only variables in capitals: write %s", at, upper)
		}
		one, err := readVariables(map[string]string{name: value})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", at, err)
		}
		for setting, e := range one {
			if !f.forCompose() && commented.MatchString(value) {
				return nil, fmt.Errorf("%s: systemd takes the # and what follows for part of the value: move the comment to a line of its own, or quote the value", at)
			}
			e.origin = at + ": " + e.origin
			found[setting] = e
		}
	}
	return found, nil
}

func (from source) leaveSecretFilesShut() error {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		secret, isFile := strings.CutSuffix(name, fileSuffix)
		if !isFile {
			continue
		}
		if e, both := from[secret]; both {
			return bothSet(e, from[name])
		}
		from.add(secret, from[name].origin, "", standIns[secret])
		delete(from, name)
	}
	return nil
}
