package config

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// flagValue keeps a flag's text for Load to parse. pflag would quote a rejected
// value in its error, and the value may be a secret.
type flagValue struct {
	setting setting
	given   []string
}

func (f *flagValue) Set(value string) error {
	if !f.setting.list {
		f.given = nil
	}
	f.given = append(f.given, value)
	return nil
}

func (f *flagValue) String() string {
	if f.given == nil {
		return f.setting.def
	}
	return strings.Join(f.given, ",")
}

func (f *flagValue) Type() string {
	if f.setting.arg == "" {
		return "bool"
	}
	return f.setting.arg
}

// AddFlags defines a flag for every setting. A command that uses few of them may
// name those; Load still reads the rest from variables and the file.
func AddFlags(fs *pflag.FlagSet, only ...string) {
	fs.SortFlags = false
	for _, st := range append([]setting{configFile}, spellings()...) {
		if st.noFlag || len(only) > 0 && st.name != configFile.name && !slices.Contains(only, st.name) {
			continue
		}
		flag := fs.VarPF(&flagValue{setting: st}, st.name, "", st.usage())
		if st.arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
}

// Choices returns the fixed values that a flag takes, if it has any.
func Choices(flag *pflag.Flag) []string {
	if value, ok := flag.Value.(*flagValue); ok {
		return value.setting.choices
	}
	return nil
}

// Secret reports whether a flag's value must not be shown.
func Secret(flag *pflag.Flag) bool {
	value, ok := flag.Value.(*flagValue)
	return ok && value.setting.secret
}

func readFlags(fs *pflag.FlagSet) source {
	found := source{}
	if fs == nil {
		return found
	}
	fs.Visit(func(flag *pflag.Flag) {
		if value, ok := flag.Value.(*flagValue); ok {
			found.add(flag.Name, "--"+flag.Name, "", value.given...)
		}
	})
	return found
}
