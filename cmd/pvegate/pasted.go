package main

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/config"
)

// pastable returns what to type for another command, so that it reaches the pvegate
// that cmd did. It reports false if that would take a flag which holds a secret.
func pastable(cmd *cobra.Command, remote bool, name string) (line string, ok bool) {
	other, _, err := cmd.Root().Find([]string{name})
	if err != nil {
		return "", false
	}
	line, ok = program()+" "+name, true
	cmd.Flags().Visit(func(given *pflag.Flag) {
		// On pvegate's host, these two say what clients use. Other commands would go there, and need a token.
		forClients := !remote && (given.Name == "url" || given.Name == "ca")
		if other.Flags().Lookup(given.Name) != nil && !forClients {
			line += " --" + given.Name + "=" + shellescape.Quote(given.Value.String())
			ok = ok && !config.Secret(given)
		}
	})
	if !remote && other.Flags().Lookup("url") != nil && client.Variable("PVEGATE_URL") != "" {
		line = "PVEGATE_URL= " + line
	}
	if !ok {
		return "", false
	}
	return line, true
}

// program is how this program was reached. A container cannot see that from within, so it is told.
func program() string {
	if outside := client.Variable("PVEGATE_COMMAND"); outside != "" {
		return outside
	}
	self := shellescape.Quote(os.Args[0])
	sudoRan, _, _ := strings.Cut(os.Getenv("SUDO_COMMAND"), " ")
	if u, err := user.Current(); err == nil && filepath.Base(sudoRan) == filepath.Base(os.Args[0]) {
		return "sudo -u " + shellescape.Quote(u.Username) + " " + self
	}
	return self
}
