package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

// These are the paths in the Debian package's units. The unit pvegate@NAME has NAME.yaml as its
// config file, and adds -NAME to the other two.
const (
	packagedConfig    = "/etc/pvegate/pvegate.yaml"
	packagedVariables = "/etc/default/pvegate"
	packagedData      = "/var/lib/pvegate"
)

// WithPackaged adds to environ what systemd gives the packaged service that a command is about, so that the
// command finds the same settings. That is the service whose config file is named or, with none
// named, the one whose data directory would be used. root is "/" outside tests.
func WithPackaged(root string, flags *pflag.FlagSet, environ []string) []string {
	l, _ := newLoader(flags, environ) // Loading the settings will report a misspelt variable.
	given := func(st setting, otherwise string) string {
		if e, _ := l.find(st); e.values != nil {
			otherwise, _ = filepath.Abs(e.values[0])
		}
		return otherwise
	}
	mainConfig, mainData := filepath.Join(root, packagedConfig), filepath.Join(root, packagedData)
	file := given(configFile, "")
	if file == "" && given(setting{name: "data-dir", arg: argDir}, l.dataDir) == mainData {
		file = mainConfig
	}
	file = fileIn(file)
	if _, err := os.Stat(file); err != nil || filepath.Dir(file) != filepath.Dir(mainConfig) {
		return environ
	}
	suffix, defaults := "", []string{configFile.variable() + "=" + file}
	if file != mainConfig {
		suffix = "-" + strings.TrimSuffix(filepath.Base(file), ".yaml")
		if _, err := os.Stat(mainData + suffix); errors.Is(err, fs.ErrNotExist) { // No unit has run with this file.
			return environ
		}
		defaults = append(defaults, "PVEGATE_DATA_DIR="+mainData+suffix)
	}
	// A user who cannot read the variables is told so if the secret key turns out to be missing.
	data, _ := readSmallFile(filepath.Join(root, packagedVariables) + suffix)
	variables := envFile{packagedVariables, fileText(data)}
	var fromFile []string
	for number, line := range variables.lines {
		if name, value, err := variables.variable(number, line); err == nil { // systemd skips bad lines too.
			fromFile = append(fromFile, name+"="+value)
		}
	}
	return Over(append(fromFile, defaults...), environ)
}
